import { setTimeout as sleep } from "node:timers/promises";
import amqp from "amqplib";

/** A plain amqplib channel that moves on to the next node when its own fails. */
export function link(nodes, signal) {
  let turn = 0;
  let current;
  const open = async () => {
    const { url } = nodes[turn++ % nodes.length];
    const connection = await amqp.connect(url, { noDelay: true, timeout: 5000 });
    current = { connection: connection.on("error", () => {}) };
    current.channel = (await connection.createConfirmChannel()).on("error", () => {});
  };
  const close = () => current?.connection.close().catch(() => {});

  return {
    /** Does `work` with the channel until it succeeds. Rejects only when `signal` aborts. */
    async retry(work) {
      while (true) {
        signal.throwIfAborted();
        try {
          if (!current) await open();
          return await work(current.channel);
        } catch {
          close();
          current = undefined;
          await sleep(100);
        }
      }
    },
    async [Symbol.asyncDispose]() {
      // A broker under an alarm never answers.
      const closed = new AbortController();
      await Promise.race([close(), sleep(2000, undefined, closed).catch(() => {})]);
      closed.abort();
    },
  };
}
