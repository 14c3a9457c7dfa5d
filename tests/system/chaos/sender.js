import { Buffer } from "node:buffer";
import { link } from "./link.js";
import { messageOf } from "./messages.js";

/** A publisher that repeats whatever the broker has not confirmed. */
export function sender(nodes, ledger, signal, silence) {
  const broker = link(nodes, signal, silence);
  const fixture = {
    /** How many publishes were repeated for want of a confirm. Each may cause a duplicate. */
    repeated: 0,
    /** Resolves when the broker has confirmed each of `numbers`. */
    async send(numbers) {
      const unconfirmed = new Set(numbers);
      let tries = 0;
      await broker.retry((channel, heard) => {
        if (tries++ > 0) fixture.repeated += unconfirmed.size;
        for (const n of unconfirmed) {
          const { queue, text, properties } = messageOf(n);
          ledger.send(n);
          channel.sendToQueue(queue, Buffer.from(text), properties, (error) => {
            if (error || !unconfirmed.delete(n)) return;
            heard();
            ledger.confirm(n);
          });
        }
        return channel.waitForConfirms();
      });
    },
    /** How many messages are ready in all of `queues`. */
    backlog: (queues) =>
      broker.retry(async (channel) => {
        let sum = 0;
        for (const queue of queues) sum += (await channel.checkQueue(queue)).messageCount;
        return sum;
      }),
    get silences() {
      return broker.silences;
    },
    [Symbol.dispose]: broker[Symbol.dispose],
  };
  return fixture;
}
