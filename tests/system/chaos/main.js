// deno task chaos [--seed N] [--messages N] [--rounds N] [--ack-early]

import { parseArgs } from "node:util";
import { cluster } from "../../support/cluster.js";
import { functionOf } from "./messages.js";
import { ACKS_EARLY, chaos, CLUSTER } from "./run.js";

const { values } = parseArgs({
  options: {
    "seed": { type: "string", default: `${Date.now() % 1e6}` },
    "messages": { type: "string", default: "1000000" },
    "rounds": { type: "string", default: "4" },
    "ack-early": { type: "boolean" },
  },
});
const [seed, messages, rounds] = ["seed", "messages", "rounds"].map((name) => {
  if (/^[1-9]\d*$/.test(values[name])) return Number(values[name]);
  throw new RangeError(`--${name} must be a whole number above 0; got "${values[name]}"`);
});

console.log(`Seed ${seed}`);
const report = await run();
const { confirmed, lost, wrong, sequenced, outOfOrder, duplicates, repeated, faults } = report;
console.log(
  `${confirmed} confirmed, ${lost.length} lost, ${wrong.length} wrong, ` +
    `${outOfOrder.length} of ${sequenced} out of order, ${duplicates} duplicates ` +
    `(the sender repeated ${repeated}), ${faults.length} faults, ${report.seconds} s`,
);
if (lost.length > 0) console.log("Lost:", Object.groupBy(lost, functionOf));
if (wrong.length > 0) console.log("Wrong:", wrong);
if (outOfOrder.length > 0) console.log("Out of order:", outOfOrder);
if (report.held) {
  console.log(`${report.held.count} were missing until an election:\n${report.held.evidence}`);
}
if (report.trouble) console.log(report.trouble);
// After a stall, something may still be waiting for the broker.
Deno.exit(report.trouble || lost.length + wrong.length + outOfOrder.length > 0 ? 1 : 0);

async function run() {
  await using brokers = await cluster(CLUSTER);
  const started = performance.now();
  const report = await chaos(brokers.nodes, {
    ...{ seed, messages, rounds, say: console.log },
    ...values["ack-early"] && { warren: ACKS_EARLY },
  });
  return { ...report, seconds: Math.round((performance.now() - started) / 1000) };
}
