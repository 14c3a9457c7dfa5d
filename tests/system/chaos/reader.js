import { link } from "./link.js";

const PREFETCH = 1000;
const ACK_EVERY = 100;

/** Enters traces in the ledger as they come, so that they do not pile up in the broker. */
export function reader(nodes, { ledger, traces }, signal, silence) {
  const broker = link(nodes.toReversed(), signal, silence);
  let count = 0;
  const follow = (channel, heard) =>
    new Promise((_, reject) => {
      channel.on("close", reject);
      const take = (queue) => (message) => {
        if (!message) return reject(new Error(`The broker cancelled the consumer of ${queue}`));
        heard();
        ledger.trace(queue, message);
        try {
          if (++count % ACK_EVERY === 0) channel.ack(message, true);
        } catch (error) {
          reject(error);
        }
      };
      channel.prefetch(PREFETCH)
        .then(() => Promise.all(traces.map((queue) => channel.consume(queue, take(queue)))))
        .catch(reject);
    });
  broker.retry(follow).catch(() => {});
  return broker;
}
