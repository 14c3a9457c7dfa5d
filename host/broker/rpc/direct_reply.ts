// RabbitMQ closes the whole connection of whoever uses a direct reply-to address that it cannot
// decode, and what it can decode differs by version. So the first address of each shape is tried on
// a connection of its own.

import { Buffer } from "node:buffer";
import pLimit from "p-limit";
import { ConnectError, replyCode } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";

export const DIRECT_REPLY = "amq.rabbitmq.reply-to.";

const INTERNAL_ERROR = 541;

/** There is one shape for each node of a cluster, but callers can invent more. */
const MAX_SHAPES = 64;
const MAX_UNTRIED = 4096;

const harmless = new WeakMap<Session, Set<string>>();
/** Addresses that were used with no trial, each with the signal of the session that it could end. */
const untried = new Map<string, AbortSignal>();
const trials = pLimit(2);

/**
 * Whether `routingKey` is a direct reply-to address that must not be published to. A `suspect`
 * address may have closed a connection before, so it is tried even if its shape is known.
 */
export async function isBrokenAddress(
  session: Session,
  routingKey: string,
  suspect: boolean = false,
): Promise<boolean> {
  if (!routingKey.startsWith(DIRECT_REPLY)) return false;
  const known = harmless.get(session) ?? new Set();
  harmless.set(session, known);
  const shape = suspect ? routingKey : shapeOf(routingKey);
  if (known.has(shape)) return false;
  return await trials(async () => {
    if (known.has(shape)) return false;
    try {
      await session.borrowConnection((channel) => channel.checkQueue(routingKey));
    } catch (error) {
      if (error instanceof ConnectError) {
        // No trial connection can be opened, as at the vhost's `max-connections`. A caller is
        // waiting, so use the address untried, unless its last use ended the session with
        // INTERNAL_ERROR.
        if (/INTERNAL.ERROR/.test(`${untried.get(routingKey)?.reason}`)) return true;
        if (untried.size >= MAX_UNTRIED) untried.delete(untried.keys().next().value!);
        untried.set(routingKey, session.signal);
      } else if (replyCode(error) === undefined) throw error;
      else if (replyCode(error) === INTERNAL_ERROR) return true;
    }
    if (known.size >= MAX_SHAPES) known.clear();
    known.add(shape);
    return false;
  });
}

/** Call when the broker has confirmed a reply to `routingKey`. */
export function provedHarmless(routingKey: string): void {
  untried.delete(routingKey);
}

/** An address is an Erlang process id and a key, in Base64. The id ends in 12 bytes of numbers. */
function shapeOf(routingKey: string): string {
  const [, encoded] = /^([\w+/=]+)\.[\w+/=]+$/.exec(routingKey.slice(DIRECT_REPLY.length)) ?? [];
  const id = Buffer.from(encoded ?? "", "base64");
  const usual = id.length > 12 && id.toString("base64") === encoded;
  return usual ? id.toString("hex", 0, id.length - 12) : routingKey;
}
