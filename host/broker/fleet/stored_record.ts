// A small record that all hosts share, as one message in a durable queue. There is no lock: a host
// that finds the message taken adds one of its own, and the next host to come merges them.

import type { ConsumeMessage } from "amqplib";
import { sleep } from "../../async/sleep.ts";
import { PERSISTENT } from "../../message/properties.ts";
import { listen } from "../amqp/wire.ts";
import type { Session } from "../connection/session.ts";
import { publishOnce } from "../publish/own_queue.ts";
import { depthOf } from "../topology/inspect.ts";
import { declareOwnQueue, OWN_QUORUM } from "../topology/topology.ts";
import type { Sender } from "./fleet_connection.ts";

/** The most messages that one rewrite merges. */
const PREFETCH = 32;

/** How long to wait for messages that another host may have taken meanwhile, in milliseconds. */
const DELIVERY = 500;

/**
 * Replaces the messages in `queue` with what `merge` makes of them. The new one is confirmed before
 * the old ones go. So it renews the queue and the record under `expires` and `message-ttl` policies,
 * and nothing nears a delivery limit.
 */
export async function rewriteRecord(
  session: Session,
  sender: Sender,
  queue: string,
  merge: (bodies: Uint8Array[]) => Uint8Array,
): Promise<void> {
  const ready = Math.min(PREFETCH, (await depthOf(session, queue))?.messageCount ?? 0);
  await session.borrow(async (channel) => {
    const taken = new Map<number, Uint8Array>();
    if (ready > 0) {
      const arrived = new AbortController();
      listen(channel, {
        delivered: ({ body }, tag) => taken.set(tag, body).size >= ready && arrived.abort(),
      });
      await channel.prefetch(PREFETCH);
      const { consumerTag } = await channel.consume(queue, () => {});
      await sleep(DELIVERY, arrived.signal);
      await channel.cancel(consumerTag);
    }
    const tags = [...taken.keys()];
    const content = { body: merge([...taken.values()]), properties: { deliveryMode: PERSISTENT } };
    const declare = (): Promise<void> => declareOwnQueue(session, queue, OWN_QUORUM);
    const cause = await publishOnce(session, queue, content, declare, sender.publisher);
    if (cause !== undefined) throw new Error(cause);
    for (const deliveryTag of tags) channel.ack({ fields: { deliveryTag } } as ConsumeMessage);
  });
}
