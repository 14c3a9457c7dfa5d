// Only one host at a time may consume an ordered queue. `x-single-active-consumer` would do that,
// but it is an argument of the user's queue, and it moves on while the old consumer still has work.

import { backoffDelay } from "../async/retry.ts";
import { sleep } from "../async/sleep.ts";
import { depthOf } from "./inspect.ts";
import { type Lock, tryLock } from "./lock.ts";
import { lockQueue } from "./names.ts";
import type { Session } from "./session.ts";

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
