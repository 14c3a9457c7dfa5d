// deno task chaos [--seed N] [--messages N] [--rounds N] [--ack-early]

import { parseArgs } from "node:util";
import { cluster } from "../support/cluster.js";
import { ACKS_EARLY, chaos, CLUSTER } from "./run.js";

const { values } = parseArgs({
  options: {
    "seed": { type: "string", default: `${Date.now() % 1e6}` },
    "messages": { type: "string", default: "100000" },
    "rounds": { type: "string", default: "4" },
    "ack-early": { type: "boolean" },
  },
});
const [seed, messages, rounds] = ["seed", "messages", "rounds"].map((name) => {
  if (/^[1-9]\d*$/.test(values[name])) return Number(values[name]);
  throw new RangeError(`--${name} must be a whole number above 0; got "${values[name]}"`);
});

console.log(`Seed ${seed}`);
await using brokers = await cluster(CLUSTER);
const started = performance.now();
const { confirmed, lost, wrong, duplicates, repeated, faults } = await chaos(brokers.nodes, {
  ...{ seed, messages, rounds, say: console.log },
  ...values["ack-early"] && { warren: ACKS_EARLY },
});
console.log(
  `${confirmed} confirmed, ${lost.length} lost, ${wrong.length} wrong, ${duplicates} duplicates ` +
    `(the sender repeated ${repeated}), ${faults.length} faults, ` +
    `${Math.round((performance.now() - started) / 1000)} s`,
);
if (lost.length > 0) console.log("Lost:", lost);
if (wrong.length > 0) console.log("Wrong:", wrong);
Deno.exitCode = lost.length + wrong.length > 0 ? 1 : 0;
