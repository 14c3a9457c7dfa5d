import { Buffer } from "node:buffer";
import { TRACES } from "./ledger.js";
import { link } from "./link.js";

const PREFETCH = 1000;
const ACK_EVERY = 100;

/** Enters traces in the ledger as they come, so that they do not pile up in the broker. */
export function reader(nodes, ledger, signal, silence) {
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
        .then(() => Promise.all(TRACES.map((queue) => channel.consume(queue, take(queue)))))
        .catch(reject);
    });
  broker.retry(follow).catch(() => {});
  return broker;
}

/**
 * Enters the ordered function's results. That waits until the faults are over, because a reader that
 * lost its node could be given them out of order.
 */
export async function readSequence(nodes, ledger, signal) {
  using broker = link(nodes, signal);
  await broker.retry(async (channel, heard) => {
    const all = Promise.withResolvers();
    // All that was confirmed is ahead of this.
    const end = crypto.randomUUID();
    channel.sendToQueue("sequence", Buffer.from(end));
    channel.on("close", () => all.resolve(false));
    await channel.consume("sequence", (message) => {
      heard();
      const text = `${message?.content ?? ""}`;
      if (/^\d+$/.test(text)) ledger.sequence(Number(text));
      else if (text === end) all.resolve(true);
    }, { noAck: true });
    if (!await all.promise) throw new Error("The channel closed");
  });
}
