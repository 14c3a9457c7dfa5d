// deno task bench [--rounds 5] [--only rpc,latency] [--against CHECKOUT].
// Linux only, since it reads /proc.

import { cpus, machine } from "node:os";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { startBroker } from "./broker.ts";
import { installPeers } from "./contenders.ts";
import { Driver } from "./driver.ts";
import { FEATURE_ROWS } from "./features.ts";
import { FOOTPRINT_ROWS } from "./footprint.ts";
import { watchSteal } from "./processes.ts";
import { SERVICE_ROWS } from "./services.ts";
import { speedRows } from "./speed.ts";
import { against, measure } from "./table.ts";
import { WORKFLOW_ROWS } from "./workflows.ts";

const { values } = parseArgs({
  args: Deno.args,
  options: {
    rounds: { type: "string", default: "5" },
    only: { type: "string" },
    against: { type: "string" },
  },
});
const all = [...speedRows(), ...SERVICE_ROWS, ...FEATURE_ROWS, ...FOOTPRINT_ROWS, ...WORKFLOW_ROWS];
const rows = values.only?.split(",").map((key) => all.find((row) => row.key === key)) ?? all;
const rounds = Number(values.rounds);
if (!(rounds >= 1) || !rows.every((row) => row !== undefined)) {
  console.error(
    `Usage: deno task bench [--rounds N] [--against CHECKOUT] [--only ${
      all.map(({ key }) => key)
    }]`,
  );
  Deno.exit(2);
}

await installPeers();
await using broker = await startBroker();
await using driver = await Driver.open(broker.url.replace("://", "://guest:guest@"));

console.log(`${cpus().length} ${machine()} cores, Deno ${Deno.version.deno}, ${rounds} rounds\n`);
console.log(
  "| Work | Contender | Median | Ratio to the first (least to most) | µs of processor a message: it + broker |\n| --- | --- | --- | --- | --- |",
);
const stolen = watchSteal();
for (const row of rows) {
  const compared = values.against ? against(resolve(values.against), row) : row;
  console.log((await measure(compared, driver, rounds)).join("\n"));
}
console.log(`\nA hypervisor took ${Math.round(100 * stolen())}% of the processors' time.`);
