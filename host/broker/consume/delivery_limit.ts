// A quorum queue drops a message that is redelivered more often than its delivery limit, even if it
// never ran. AMQP does not show a limit that a policy sets, and a lost connection requeues messages
// unasked. So a host replaces each redelivered message with a copy, whose delivery count starts
// from zero. The next requeue is then safe, whatever causes it.

import type { Headers } from "../../api/message.ts";
import { unlessAborted } from "../../async/abort.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content, Received } from "../../message/message.ts";
import { countIn, splitTable } from "../../message/table.ts";
import type { Session } from "../connection/session.ts";
import { asFirstPublished, copyOf, progressHeaders } from "../publish/copy.ts";
import { publish } from "../publish/send.ts";
import type { FunctionQueue } from "../topology/topology.ts";

/** The parts of a delivery that are needed to copy it. */
export interface Copyable {
  message: Received;
  session: Session;
  signal: AbortSignal;
}

/**
 * The `x-delivery-count` that a quorum queue compares with its limit. Zero for a first delivery.
 */
export function deliveryCountOf({ redelivered, properties }: Received): number {
  return redelivered ? countIn(splitTable(properties.headers), "x-delivery-count") ?? 0 : 0;
}

/** A copy that reads as the same attempt at the same message. */
export function replacementOf(
  { message, session }: Copyable,
  functionQueue: FunctionQueue,
  extraHeaders?: Headers,
): Content {
  const original = asFirstPublished(message, functionQueue.copiesFor, session);
  const { properties, body } = copyOf(original, functionQueue.copiesFor, {
    ...extraHeaders,
    ...progressHeaders(original),
    [HEADER.redelivered]: original.message.redelivered || undefined,
  }, session);
  // Copy the body: an alarm can delay this publish until the delivery's own body has been freed.
  return { properties, body: new Uint8Array(body) };
}

/**
 * Republishes a message that one more requeue might drop. If true, the caller must ack the
 * original.
 */
export async function republishIfAtRisk(
  delivery: Copyable,
  functionQueue: FunctionQueue,
): Promise<boolean> {
  const atRisk = deliveryCountOf(delivery.message) > 0 ||
    functionQueue.arguments["x-delivery-limit"] === 0;
  return atRisk && await republish(delivery, functionQueue);
}

/** Puts a copy at the back of the queue. False if the broker does not take one now. Never rejects. */
export function republish(delivery: Copyable, functionQueue: FunctionQueue): Promise<boolean> {
  const { session, signal } = delivery;
  return unlessBlocked(session, async () => {
    const copy = { ...replacementOf(delivery, functionQueue), target: functionQueue.name };
    const problem = await publish(session, { ...copy, delay: 0 }, signal);
    // The queue is full, so send the copy through a delay queue, which retries until there is room.
    if (problem?.kind === "full") return !await publish(session, { ...copy, delay: 1 }, signal);
    return !problem;
  }).then(Boolean);
}

/**
 * Resolves with nothing if `copy` fails or a broker alarm blocks it. The caller then goes on with
 * the original, because consuming is what ends an alarm. The blocked copy may still arrive later.
 */
export async function unlessBlocked<Result>(
  { alarm }: Session,
  copy: () => Promise<Result>,
): Promise<Result | undefined> {
  return alarm.aborted ? undefined : await unlessAborted(copy(), alarm).catch(() => undefined);
}
