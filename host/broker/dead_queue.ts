// Reading, replaying and purging dead letters, for the `dead` command and the dashboard.

import { createHash } from "node:crypto";
import { NO_BYTES, readable } from "../contract/bytes.ts";
import { messageOf } from "../contract/errors.ts";
import { HEADER } from "../contract/header_names.ts";
import { type Content, type Received, routeOf, type Target } from "../contract/message.ts";
import { encodeProperties } from "../contract/properties.ts";
import { countIn, scalarIn, splitTable } from "../contract/table.ts";
import { browse } from "./browse.ts";
import type { Delivery } from "./consumer.ts";
import { asFirstPublished, copyOf, type Original } from "./copy.ts";
import { marksOf } from "./dead_letter.ts";
import { nearsLimit, statedLimit } from "./delivery_limit.ts";
import { BROADCAST_EXCHANGE, broadcastQueue, deadQueue, DUE_QUEUE } from "./names.ts";
import { sendTo } from "./send.ts";
import type { Session } from "./session.ts";

/** Only `id` is sure to be there: something other than Warren may have put it in the queue. */
export interface DeadLetter {
  id: string;
  error?: string;
  errorMessage?: string;
  attempts?: number;
  failedAt?: string;
  function?: string;
  host?: string;
  /** The queue that it failed in. */
  queue?: string;
  message: Received;
}

export interface Filter {
  ids?: readonly string[];
  error?: string;
  /** Milliseconds since 1970. */
  since?: number;
  until?: number;
  /** In its id, error message, messageId or the start of its body, in any case. */
  text?: string;
  /** Leaves alone what has arrived since a listing `at` that time, of a queue of `total` letters. */
  listed?: { at: number; total: number };
}

/** The queue whose dead letters are meant. */
export interface Source {
  queue: string;
  broadcast: boolean;
}

export type Progress = (seen: number, total: number) => void;

const SEARCHED_BYTES = 256 * 1024;

interface Held {
  letter: DeadLetter;
  original: Original;
  delivery: Delivery;
}

/** Oldest first. Nothing is consumed. */
export async function* listDead(
  session: Session,
  source: Source,
  filter: Filter,
  progress?: Progress,
): AsyncGenerator<DeadLetter> {
  for await (const page of matching(session, source, filter, progress)) {
    yield* page.map(({ letter }) => letter);
  }
}

/** Resolves with how many were deleted. */
export async function purgeDead(
  session: Session,
  source: Source,
  filter: Filter,
  progress?: Progress,
): Promise<number> {
  let count = 0;
  for await (const page of matching(session, source, filter, progress)) {
    for (const { delivery } of page) delivery.ack();
    count += page.length;
  }
  return count;
}

/**
 * Sends each back with fresh attempts, and deletes it once the broker has confirmed that. Resolves
 * with how many went. `body` is UTF-8 or plain bytes, to go in place of each one's own.
 */
export async function replayDead(
  session: Session,
  source: Source,
  filter: Filter,
  { body, progress, signal }: { body?: Uint8Array; progress?: Progress; signal?: AbortSignal },
): Promise<number> {
  let count = 0;
  let stuck: string | undefined;
  for await (const page of matching(session, source, filter, progress)) {
    await Promise.all(page.map((held) =>
      replay(session, source, held, body).then(() => {
        held.delivery.ack();
        count++;
      }, (error) => stuck ??= `Cannot replay ${held.letter.id}: ${messageOf(error)}`)
    ));
    // Only delayed messages have targets of their own. Others would all meet the same obstacle.
    if (signal?.aborted || (stuck && source.queue !== DUE_QUEUE)) break;
  }
  if (stuck) throw new Error(`${stuck}. Replayed ${count}; the rest stay`);
  return count;
}

async function* matching(
  session: Session,
  { queue }: Source,
  { ids, error, text, listed, since = -Infinity, until = Infinity }: Filter,
  progress?: Progress,
): AsyncGenerator<Held[]> {
  const timed = since > -Infinity || until < Infinity;
  const matches = ({ letter }: Held): boolean => {
    const at = Date.parse(letter.failedAt ?? "");
    if (listed && at > listed.at) return false;
    return (!ids || ids.includes(letter.id)) && (!timed || (at >= since && at <= until)) &&
      (error === undefined || letter.error?.toLowerCase() === error.toLowerCase()) &&
      (text === undefined || mentions(letter, text.toLowerCase()));
  };
  let seen = 0;
  let limit: Promise<unknown> | undefined;
  for await (const { deliveries, total } of browse(session, deadQueue(queue), listed?.total)) {
    const page = deliveries.map(read);
    try {
      yield page.filter(matches);
    } finally {
      // Each look is a delivery, and a queue that someone else made may allow only so many.
      await Promise.all(page.map(async (held) => {
        const { original: { deliveries }, delivery } = held;
        if (deliveries === 0 || delivery.settled) return;
        const stated = await (limit ??= statedLimit(session, deadQueue(queue)));
        if (nearsLimit(deliveries, stated)) await renew(session, queue, held);
      }));
    }
    progress?.(seen += deliveries.length, total);
  }
}

function mentions({ id, errorMessage, message }: DeadLetter, text: string): boolean {
  const body = message.body.subarray(0, SEARCHED_BYTES);
  return [id, errorMessage, message.properties.messageId, body]
    .some((part) => readable(part)?.toLowerCase().includes(text));
}

/** Swaps a dead letter for a copy at the back of its queue. */
async function renew(session: Session, queue: string, held: Held): Promise<void> {
  const { letter, original, delivery } = held;
  const marks = marksOf({ ...letter, code: letter.error, message: letter.errorMessage });
  marks[HEADER.failedAt] = letter.failedAt;
  const copy = copyOf(original, letter.queue ?? queue, marks, session);
  if (!await sendTo(session, deadQueue(queue), copy)) delivery.ack();
}

function read(delivery: Delivery): Held {
  const fields = splitTable(delivery.message.properties.headers);
  const text = (name: string): string | undefined => {
    const value = scalarIn(fields, name);
    return typeof value === "string" ? value : undefined;
  };
  const queue = text(HEADER.queue);
  const original = asFirstPublished(delivery.message, queue ?? "", delivery.session);
  const { message } = original;
  const letter = {
    id: text(HEADER.errorId) ?? digest(message),
    error: text(HEADER.error),
    errorMessage: text(HEADER.errorMessage),
    attempts: countIn(fields, HEADER.attempts),
    failedAt: text(HEADER.failedAt),
    function: text(HEADER.function),
    host: text(HEADER.host),
    queue,
    message,
  };
  return { letter, original, delivery };
}

function digest({ body, properties }: Content): string {
  // An empty table goes when a quorum queue's count of deliveries is taken out of it.
  const { headers = NO_BYTES } = properties;
  const hash = createHash("sha256").update(encodeProperties({ ...properties, headers })).update(
    body,
  );
  return hash.digest("hex").slice(0, 12);
}

async function replay(
  session: Session,
  source: Source,
  { letter, original }: Held,
  body: Uint8Array | undefined,
): Promise<void> {
  const message = body ? withBody(original.message, body) : original.message;
  let obstacle;
  if (letter.queue === "") {
    // A delayed message that never reached its target.
    const { properties } = message;
    const content = { body: message.body, properties: { ...properties, userId: undefined } };
    obstacle = await sendTo(session, routeOf(message), content);
  } else {
    const queue = source.queue === DUE_QUEUE ? letter.queue ?? DUE_QUEUE : source.queue;
    // Its caller's deadline has long passed, and would keep it from running.
    const fields = original.fields.filter(({ name }) => name !== HEADER.deadline);
    const copy = copyOf({ message, fields }, queue, {}, session);
    // A broadcast goes back to the host that it failed on. If that has gone, it goes to all.
    const everyHost = { exchange: BROADCAST_EXCHANGE, routingKey: queue };
    const targets: Target[] = source.broadcast
      ? [broadcastQueue(queue, letter.host ?? ""), everyHost]
      : [queue];
    for (const target of targets) {
      obstacle = await sendTo(session, target, copy, true);
      if (obstacle?.kind !== "missing") break;
    }
  }
  if (obstacle) throw new Error(obstacle.message);
}

function withBody(message: Received, body: Uint8Array): Received {
  const contentType = readable(message.properties.contentType)?.replace(/;\s*charset=[^;]*/i, "");
  const properties = { ...message.properties, contentType, contentEncoding: undefined };
  return { ...message, properties, body };
}
