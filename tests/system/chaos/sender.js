import { Buffer } from "node:buffer";
import { link } from "./link.js";

/** A publisher that repeats whatever the broker has not confirmed. */
export function sender(nodes, { ledger, messagesOf }, signal, silence) {
  const broker = link(nodes, signal, silence);
  const fixture = {
    /** How many publishes were repeated for want of a confirm. Each may cause a duplicate. */
    repeated: 0,
    /** Resolves when the broker has confirmed the messages of each of `numbers`. */
    async send(numbers) {
      for (const n of numbers) ledger.send(n);
      await fixture.publish(numbers.flatMap(messagesOf));
      for (const n of numbers) ledger.confirm(n);
    },
    /** The same for messages that the ledger does not count. */
    async publish(messages) {
      const unconfirmed = new Set(messages);
      let tries = 0;
      await broker.retry((channel, heard) => {
        if (tries++ > 0) fixture.repeated += unconfirmed.size;
        for (const message of unconfirmed) {
          const { queue, text, properties } = message;
          channel.sendToQueue(queue, Buffer.from(text), properties, (error) => {
            if (!error && unconfirmed.delete(message)) heard();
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
