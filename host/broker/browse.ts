// AMQP cannot look into a queue. So a browser takes messages a page at a time and holds their
// tags, and the broker puts back, in order, whatever was not acked when the channel closes.

import { sleep } from "../async/sleep.ts";
import { Consumer, type Delivery } from "./consumer.ts";
import { depthOf } from "./inspect.ts";
import type { Session } from "./session.ts";

const MAX_PAGE = 250;
const PAGE_BYTES = 4 * 2 ** 20;

/** After this long without a delivery, the queue is asked whether it has any left. */
const QUIET = 500;

export interface Page {
  deliveries: Delivery[];
  /** How many messages the queue had at the start. Later arrivals are left alone. */
  total: number;
}

/** Looks at `most` messages at most. Yields nothing if the queue does not exist. */
export async function* browse(
  session: Session,
  queue: string,
  most: number = Infinity,
): AsyncGenerator<Page> {
  const total = Math.min(most, (await depthOf(session, queue))?.messageCount ?? 0);
  if (total === 0) return;
  const consumer = await Consumer.open(session);
  try {
    let largest = PAGE_BYTES / 4;
    for (let seen = 0; seen < total;) {
      const size = Math.min(MAX_PAGE, total - seen, Math.ceil(PAGE_BYTES / largest));
      const deliveries = await takePage(consumer, queue, size);
      if (deliveries.length === 0) return;
      seen += deliveries.length;
      largest = Math.max(1, ...deliveries.map(({ message }) => message.body.length));
      yield { deliveries, total };
    }
  } finally {
    const held = consumer.held;
    await consumer.close();
    await returned(session, queue, held);
  }
  consumer.session.signal.throwIfAborted();
}

async function takePage(consumer: Consumer, queue: string, size: number): Promise<Delivery[]> {
  const deliveries: Delivery[] = [];
  const full = new AbortController();
  await consumer.consume(queue, size, (delivery) => {
    if (deliveries.push(delivery) === size) full.abort();
  });
  for (let before = -1; !full.signal.aborted; before = deliveries.length) {
    await sleep(QUIET, full.signal);
    consumer.signal.throwIfAborted();
    if (deliveries.length !== before) continue;
    if (!(await depthOf(consumer.session, queue))?.messageCount) break;
  }
  await consumer.cancel();
  return deliveries;
}

/** Waits a little for the broker to put `count` messages back, so the next look finds them all. */
async function returned(session: Session, queue: string, count: number): Promise<void> {
  for (let tries = 0; tries < 100 && count > 0 && !session.signal.aborted; tries++) {
    if (((await depthOf(session, queue))?.messageCount ?? count) >= count) return;
    await sleep(50);
  }
}
