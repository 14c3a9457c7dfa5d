// AMQP cannot browse a queue, so a reader consumes every message. On a classic queue it leaves them
// unacked, and the broker requeues them in order when the channel closes. For a quorum queue, see
// rotation.ts.

import type { Received } from "../../message/message.ts";
import type { Session } from "../connection/session.ts";
import { queueNamed } from "../topology/declare.ts";
import { compare, depthOf, exists } from "../topology/inspect.ts";
import { deadQueue } from "../topology/names.ts";
import { MAX_PREFETCH, PAGE_BYTES, Pages, type Taken } from "./pages.ts";
import { overflowQueue } from "./reader_queues.ts";
import { takeTurn, type Turn, type Waiting } from "./reader_turn.ts";
import { Rotation } from "./rotation.ts";

/** `signal` ends the wait for a turn, or the reading after the present page. */
export interface Reading extends Waiting {
  progress?(seen: number, total: number): void;
}

export interface Browsing extends Reading {
  /** Resolves with whether to delete the message. It is called in the queue's order. */
  remove?(message: Received): boolean | Promise<boolean>;
}

/**
 * Yields the messages that were in the dead-letter queue of `source` when this reader's turn came,
 * each after it has been deleted or kept. A queue that does not exist has none.
 */
export async function* browse(
  session: Session,
  source: string,
  options: Browsing,
): AsyncGenerator<Received> {
  const left = new AbortController();
  const signal = AbortSignal.any([left.signal, options.signal ?? left.signal]);
  const pages = readAll(session, source, { ...options, signal });
  try {
    while (true) {
      const { messages, done } = await gather(pages);
      yield* messages;
      if (done) return;
    }
  } finally {
    // A rotation goes on to its end, even when the caller has seen enough.
    left.abort();
    while (!(await pages.next()).done);
  }
}

/** Deletes every dead letter of `source` without reading any, and resolves with how many. */
export async function purgeAll(
  session: Session,
  source: string,
  waiting: Waiting,
): Promise<number> {
  const queue = deadQueue(source);
  await using turn = await takeTurn(session, queue, waiting);
  let count = 0;
  for (const name of turn ? [queue, overflowQueue(queue)] : []) {
    if (!await exists(session, name)) continue;
    count += (await session.borrow((channel) => channel.purgeQueue(name))).messageCount;
  }
  return count;
}

/**
 * Gathers more than one prefetch of messages, unless they are large. A reader that was killed has
 * left at most one prefetch requeued, so all of those letters are copied before the caller, which
 * may block, gets any.
 */
async function gather(
  pages: AsyncGenerator<Received[]>,
): Promise<{ messages: Received[]; done: boolean }> {
  const messages: Received[] = [];
  for (let bytes = 0; messages.length <= MAX_PREFETCH && bytes < PAGE_BYTES;) {
    const { value, done } = await pages.next();
    if (done) return { messages, done };
    messages.push(...value);
    for (const { body } of value) bytes += body.length;
  }
  return { messages, done: false };
}

async function* readAll(
  session: Session,
  source: string,
  options: Browsing,
): AsyncGenerator<Received[]> {
  const queue = deadQueue(source);
  if (!await exists(session, queue)) return;
  await using turn = await takeTurn(session, queue, options);
  if (!turn) return;
  if (!await mayBeQuorum(turn.own, queue)) return yield* readQueue(turn, queue, options);
  await using rotation = await Rotation.prepare(turn, source);
  const overflow = overflowQueue(queue);
  if ((await depthOf(session, overflow))?.messageCount) yield* readQueue(turn, overflow, options);
  yield* readQueue(turn, queue, options, rotation);
  await rotation.finish();
}

async function* readQueue(
  turn: Turn,
  queue: string,
  { remove, signal, progress }: Browsing,
  rotation?: Rotation,
): AsyncGenerator<Received[]> {
  if (signal?.aborted) return;
  await using pages = await Pages.open(turn, queue);
  let seen = 0;
  const wanted = (): number => signal?.aborted && !rotation?.started ? 0 : pages.total - seen;
  for await (const page of pages.take(wanted)) {
    const unseen = page.filter(({ message }) => !rotation?.isCopy(message));
    const removed = new Set<Taken>();
    if (remove && !signal?.aborted) {
      await Promise.all(
        unseen.map(async (letter) => await remove(letter.message) && removed.add(letter)),
      );
    }
    const copied = await rotation?.putBack(page.filter((letter) => !removed.has(letter))) ?? [];
    await pages.ack([...removed, ...copied]);
    seen += unseen.length;
    progress?.(seen, pages.total);
    yield unseen.map(({ message }) => message);
  }
}

/** A login that may not declare the queue cannot learn its type. */
async function mayBeQuorum(session: Session, queue: string): Promise<boolean> {
  // The type is asked by a declaration, which would create a queue that has gone in the meantime.
  if (!await exists(session, queue)) return false;
  const { kind } = await compare(session, queueNamed(queue), { "x-queue-type": "quorum" });
  return kind !== "conflicts";
}
