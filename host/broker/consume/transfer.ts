import { AGAIN, retry } from "../../async/retry.ts";
import type { Session } from "../connection/session.ts";
import { depthOf } from "../topology/inspect.ts";
import type { FunctionQueue } from "../topology/topology.ts";
import { Consumer } from "./consumer.ts";
import type { Delivery } from "./delivery.ts";
import { republish } from "./delivery_limit.ts";

const PREFETCH = 64;

/**
 * Moves the messages in `queue` to the back of `functionQueue`, unless `queue` has a consumer.
 * Stops when the broker refuses a message, or when `isRead` says that the function no longer reads
 * `functionQueue`. Resolves with the number moved.
 */
export async function transfer(
  session: Session,
  queue: string,
  functionQueue: FunctionQueue,
  isRead: () => boolean,
): Promise<number> {
  const depth = await depthOf(session, queue);
  if (!depth?.messageCount || depth.consumerCount > 0 || session.blocked) return 0;
  const consumer = await Consumer.open(session);
  let moved = 0;
  const move = async (delivery: Delivery): Promise<void> => {
    if (isRead() && await republish(delivery, functionQueue)) {
      moved++;
      return delivery.ack();
    }
    await consumer.cancel();
    await delivery.requeue();
  };
  const untilEmpty = async (): Promise<typeof AGAIN | undefined> =>
    (await depthOf(session, queue))?.messageCount || consumer.inFlight > 0 ? AGAIN : undefined;
  try {
    await consumer.consume(queue, PREFETCH, move);
    await retry(consumer.stopping, untilEmpty, { first: 10, longest: 500 }).catch(() => {});
  } finally {
    await consumer.cancel();
    await consumer.drain();
  }
  return moved;
}
