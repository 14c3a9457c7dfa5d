// Only one host at a time may consume an ordered queue. `x-single-active-consumer` would do that,
// but it is an argument of the user's queue, and it moves on while the old consumer still has work.

import type { QueueType } from "../../api/config.ts";
import { AGAIN, retry } from "../../async/retry.ts";
import { type Lock, tryLock } from "../connection/lock.ts";
import type { Session } from "../connection/session.ts";
import { depthOf } from "../topology/inspect.ts";
import { heldQueue, lockQueue } from "../topology/names.ts";
import type { HeldQueue } from "./held_queue.ts";

const EACH_SECOND = { longest: 1000 };

/**
 * How long a quorum queue may go on counting a dead consumer before another takes over, in
 * milliseconds. A node that restarts is back by then. RabbitMQ 4.3 also keeps that consumer's
 * messages for a minute.
 */
const DEAD_CONSUMER = 15_000;
const MESSAGES_KEPT = 60_000;

/** Resolves with the lock when no other client consumes `queue`. Calls `standBy` if it must wait. */
export function lockOrder(
  session: Session,
  queue: string,
  type: QueueType,
  standBy: () => void,
  signal: AbortSignal,
): Promise<Lock> {
  const consumersOf = async (name: string): Promise<number> =>
    (await depthOf(session, name))?.consumerCount ?? 0;
  // A quorum queue counts a consumer whose node has died until that node returns. Warren's
  // consumers can be told from other clients because they also consume the held queue. Whether one
  // of them is alive is then decided by the lock.
  const onlyWarrens = async (count: number): Promise<boolean> =>
    count === 0 || (type === "quorum" && count <= await consumersOf(heldQueue(queue)));
  return retry(signal, async (tries) => {
    // The broker requeues a consumer's messages before it stops counting that consumer.
    const count = await consumersOf(queue);
    // Try for the lock rarely while it is likely to be taken, since the broker logs each refusal as
    // an error.
    const worthTrying = (count === 0 || tries % 10 === 0) && await onlyWarrens(count);
    const lock = worthTrying ? await tryLock(session, lockQueue(queue)) : undefined;
    try {
      if (lock && await onlyWarrens(await consumersOf(queue))) return lock;
    } catch (error) {
      await lock?.release();
      throw error;
    }
    await lock?.release();
    if (tries > 0) standBy();
    return AGAIN;
  }, EACH_SECOND);
}

/**
 * Waits until the broker has requeued the messages of earlier consumers. Resolves with how many of
 * those consumers the broker still counts. Calls `standBy` with the longest wait, if it has to
 * wait.
 */
export function waitForEarlierConsumers(
  session: Session,
  held: HeldQueue,
  standBy: (longest: number) => void,
  signal: AbortSignal,
): Promise<number> {
  const longest = DEAD_CONSUMER + (session.isAtLeast(4, 3) ? MESSAGES_KEPT : 0);
  const end = Date.now() + longest;
  return retry(signal, async (tries) => {
    const count = await held.predecessors(signal);
    if (count === 0 || Date.now() >= end) return count;
    // A consumer that is only closing has gone within the first tries.
    if (tries === 3) standBy(longest);
    return AGAIN;
  }, EACH_SECOND);
}
