import { Buffer } from "node:buffer";
import { setTimeout as sleep } from "node:timers/promises";
import amqp from "amqplib";
import { until } from "../support/wait.js";
import { kindOf } from "./ledger.js";

/** A plain amqplib publisher that moves on to the next node when its own fails. */
export function sender(nodes, ledger) {
  let turn = 0;
  let link;
  const open = async () => {
    const connection = await amqp.connect(nodes[turn++ % nodes.length].url, { noDelay: true });
    connection.on("error", () => {});
    return { connection, channel: (await connection.createConfirmChannel()).on("error", () => {}) };
  };
  const close = () => link?.connection.close().catch(() => {});

  /** Does `work` until it succeeds. */
  const insist = async (work) => {
    let cause;
    await until(() => `the broker: ${cause}`, async () => {
      try {
        return await work((link ??= await open()).channel);
      } catch (error) {
        cause = error;
        close();
        link = undefined;
        await sleep(100);
      }
    }, 120_000);
  };

  const it = {
    /** How many publishes were repeated for want of a confirm. Each may cause a duplicate. */
    repeated: 0,
    /** Resolves when the broker has confirmed each of `numbers`. */
    async send(numbers) {
      const unconfirmed = new Set(numbers);
      let tries = 0;
      await insist(async (channel) => {
        if (tries++ > 0) it.repeated += unconfirmed.size;
        for (const n of unconfirmed) {
          const kind = kindOf(n);
          const request = kind.endsWith("request") &&
            { replyTo: "replies", correlationId: `c${n}` };
          const body = Buffer.from(JSON.stringify({ n, kind }));
          channel.sendToQueue("job", body, { persistent: true, ...request }, (error) => {
            if (!error && unconfirmed.delete(n)) ledger.confirm(n);
          });
        }
        await channel.waitForConfirms();
        return true;
      });
    },
    /** Waits until at most `most` messages are ready for the hosts. */
    backlogBelow: (most) =>
      insist(async (channel) => (await channel.checkQueue("job")).messageCount <= most),
    [Symbol.asyncDispose]: async () => void await close(),
  };
  return it;
}
