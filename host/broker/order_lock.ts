// Only one host at a time may consume an ordered queue. `x-single-active-consumer` would do that,
// but it is an argument of the user's queue, and it moves on while the old consumer still has work.

import { backoffDelay } from "../async/retry.ts";
import { sleep } from "../async/sleep.ts";
import { closeChannel, replyCode } from "./connect.ts";
import { depthOf } from "./inspect.ts";
import { lockQueue } from "./names.ts";
import { ACCESS_REFUSED, NOT_FOUND, RESOURCE_LOCKED } from "./reply_codes.ts";
import type { Session } from "./session.ts";

export interface Lock {
  /** Resolves if the broker takes the lock away. */
  lost: Promise<string>;
  release(): Promise<void>;
}

/** Another connection has the lock's queue, or another channel of this one consumes it. */
const TAKEN = [RESOURCE_LOCKED, ACCESS_REFUSED];

/** Resolves when no one else consumes `queue` or holds its messages. Calls `standBy` if it must wait. */
export async function lock(
  session: Session,
  queue: string,
  standBy: () => void,
  signal: AbortSignal,
): Promise<Lock> {
  // The broker puts a consumer's messages back before it stops counting that consumer.
  const unconsumed = async (): Promise<boolean> => !(await depthOf(session, queue))?.consumerCount;
  for (let tries = 0;; tries++) {
    signal.throwIfAborted();
    // Asked first, because the broker logs every refusal as an error.
    const held = await unconsumed() ? await tryLock(session, lockQueue(queue)) : undefined;
    if (held && await unconsumed()) return held;
    await held?.release();
    if (tries > 0) standBy();
    await sleep(backoffDelay(tries, { longest: 1000 }), signal);
  }
}

/** The lock is an exclusive consumer of an exclusive queue, so it ends with its channel. */
async function tryLock(session: Session, name: string): Promise<Lock | undefined> {
  const channel = await session.channel();
  const { promise: lost, resolve } = Promise.withResolvers<string>();
  const lose = (): void => resolve("the lock that keeps its order was lost");
  try {
    await channel.assertQueue(name, { exclusive: true, autoDelete: true, durable: false });
    await channel.consume(name, lose, { exclusive: true, noAck: true });
    channel.on("close", lose);
    return { lost, release: () => closeChannel(channel) };
  } catch (error) {
    // Not found: the last holder's queue was being deleted just then.
    const code = replyCode(error) ?? 0;
    if (code === NOT_FOUND || (TAKEN.includes(code) && /exclusive/.test(`${error}`))) {
      return undefined;
    }
    throw error;
  }
}
