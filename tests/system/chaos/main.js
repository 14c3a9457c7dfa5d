// deno task chaos [mixed | transfers | orders] [--seed N] [--messages N] [--rounds N] [--broken]

import { parseArgs } from "node:util";
import { cluster } from "../../support/cluster.js";
import { mixed } from "./mixed/scenario.js";
import { orders } from "./orders/scenario.js";
import { chaos, CLUSTER } from "./run.js";
import { transfers } from "./transfers/scenario.js";

/** Each scenario, and its size unless `--messages` gives one. */
const SCENARIOS = { mixed: [mixed, 1e6], transfers: [transfers, 1e5], orders: [orders, 1e4] };

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    seed: { type: "string", default: `${Date.now() % 1e6}` },
    messages: { type: "string" },
    rounds: { type: "string", default: "4" },
    broken: { type: "boolean" },
  },
});
const name = positionals.join(" ") || "mixed";
if (!Object.hasOwn(SCENARIOS, name)) {
  throw new RangeError(`The scenario must be one of ${Object.keys(SCENARIOS)}; got "${name}"`);
}
const [scenario, size] = SCENARIOS[name];
values.messages ??= `${size}`;
const [seed, count, rounds] = ["seed", "messages", "rounds"].map((name) => {
  if (/^[1-9]\d*$/.test(values[name])) return Number(values[name]);
  throw new RangeError(`--${name} must be a whole number above 0; got "${values[name]}"`);
});

console.log(`Seed ${seed}`);
const { lost, wrong, outOfOrder, faults, held, trouble, ...figures } = await run();
const failures = Object.entries({ lost, wrong, ...outOfOrder && { outOfOrder } });
for (const [what, list] of failures) if (list.length > 0) console.log(`${what}:`, list);
if (held) console.log(`${held.count} were missing until an election:\n${held.evidence}`);
if (trouble) console.log(trouble);
console.log({
  ...Object.fromEntries(failures.map(([what, list]) => [what, list.length])),
  ...figures,
  faults: faults.length,
  leastInFlight: Math.min(...faults.map(({ inFlight }) => inFlight)),
});
// After a stall, something may still be waiting for the broker.
Deno.exit(trouble || failures.some(([, list]) => list.length > 0) ? 1 : 0);

async function run() {
  await using brokers = await cluster(CLUSTER);
  const started = performance.now();
  const report = await chaos(brokers.nodes, scenario({ count, broken: values.broken }), {
    ...{ seed, rounds, say: console.log },
  });
  return { ...report, seconds: Math.round((performance.now() - started) / 1000) };
}
