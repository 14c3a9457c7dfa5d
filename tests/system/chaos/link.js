import { clearTimeout, setTimeout } from "node:timers";
import { setTimeout as sleep } from "node:timers/promises";
import amqp from "amqplib";

/** Longer than any fault holds a client up, and shorter than the wait for the last traces. */
const SILENCE = 15_000;

/**
 * A plain amqplib channel that moves on to the next node when its own fails, or has been silent for
 * `silence` milliseconds. Otherwise a broker that stopped serving the harness would look like a host
 * that loses messages.
 */
export function link(nodes, signal, silence = SILENCE) {
  let turn = 0;
  let [connection, channel] = [];
  const connect = async () => {
    const { url } = nodes[turn++ % nodes.length];
    return (await amqp.connect(url, { noDelay: true, timeout: 5000 })).on("error", () => {});
  };
  // A broker that is silent, or under an alarm, would not answer a close.
  const drop = () => {
    connection?.connection.stream.destroy(new Error("The harness dropped its connection"));
    connection = channel = undefined;
  };
  const attempt = async (work) => {
    connection ??= await connect();
    signal.throwIfAborted();
    const silent = Promise.withResolvers();
    const timer = setTimeout(() => {
      fixture.silences++;
      silent.reject(new Error("The broker is silent"));
    }, silence);
    const run = async () => {
      channel ??= (await connection.createConfirmChannel()).on("error", () => {});
      return await work(channel, () => timer.refresh());
    };
    return await Promise.race([run(), silent.promise]).finally(() => clearTimeout(timer));
  };

  const fixture = {
    /** How often it has left a node for its silence. */
    silences: 0,
    /**
     * Does `work(channel, heard)` until it succeeds. Long work calls `heard` at each sign of life.
     * Rejects only when `signal` aborts.
     */
    async retry(work) {
      while (true) {
        signal.throwIfAborted();
        try {
          return await attempt(work);
        } catch {
          drop();
          await sleep(100);
        }
      }
    },
    [Symbol.dispose]: drop,
  };
  return fixture;
}
