// Events and requests of every kind, each of which must leave its result, reply or dead letter.

import { Buffer } from "node:buffer";
import { join } from "node:path";
import { link } from "../link.js";
import { preloading } from "../world.js";
import { MixedLedger, TRACES } from "./ledger.js";
import { FUNCTIONS, KEY_SPAN, messageOf } from "./messages.js";

/** `broken`: the hosts ack each message on arrival. */
export function mixed({ count, broken }) {
  const ledger = new MixedLedger();
  return {
    count,
    ledger,
    folder: import.meta.dirname,
    functions: FUNCTIONS,
    queues: ["results", "replies", "sequence"],
    traces: TRACES,
    faults: ["worker", "host", "node", "cut", "alarm", "pause", "edit"],
    ordered: ["ordered"],
    largestBatch: KEY_SPAN,
    warren: broken ? preloading(join(import.meta.dirname, "ack_early.js")) : undefined,
    messagesOf: (n) => [messageOf(n)],
    audit: ({ nodes }, signal) => readSequence(nodes, ledger, signal),
  };
}

/**
 * Enters the ordered function's results. That waits until the faults are over, because a reader that
 * lost its node could be given them out of order.
 */
async function readSequence(nodes, ledger, signal) {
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
