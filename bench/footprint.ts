import { setTimeout as sleep } from "node:timers/promises";
import { startHost, warren } from "./contenders.ts";
import { type Driver, orders } from "./driver.ts";
import { childrenOf, pssOf, until, workersOf } from "./processes.ts";
import { median, type Row } from "./table.ts";

const SAMPLES = 9;

async function emptyDenoRun(): Promise<number> {
  const file = await Deno.makeTempFile({ suffix: ".ts" });
  const times: number[] = [];
  while (times.length < SAMPLES) {
    const start = performance.now();
    await new Deno.Command(Deno.execPath(), { args: ["run", "--no-config", file] }).output();
    times.push(performance.now() - start);
  }
  await Deno.remove(file);
  return median(times);
}

async function firstReply(driver: Driver): Promise<number> {
  await using queue = await driver.queue();
  await using host = await warren("", { config: { idle: 0 } })
    .start({ url: driver.url, queue: queue.name, prefetch: 32, work: "echo" });
  const times: number[] = [];
  while (times.length < SAMPLES) {
    await until("no workers", () => workersOf(host.pid).length === 0);
    times.push(...(await driver.call(queue.name, orders(), 1, 0)).latencies);
  }
  return median(times);
}

async function warmWorker(driver: Driver): Promise<number> {
  await using queue = await driver.queue();
  await using host = await warren().start({
    url: driver.url,
    queue: queue.name,
    prefetch: 32,
    work: "echo",
  });
  await driver.call(queue.name, orders(), 1, 20);
  await sleep(1000);
  return pssOf(...workersOf(host.pid));
}

function functions(count: number): Record<string, string> {
  const entry = (index: number): string[] => [`f${index}.ts`, `export default () => ${index};`];
  return Object.fromEntries(Array.from({ length: count }, (_, index) => entry(index)));
}

async function startUp({ url }: Driver, count: number): Promise<number> {
  const start = performance.now();
  await using _ = await startHost(url, functions(count));
  return (performance.now() - start) / 1000;
}

async function idleHost({ url }: Driver, seconds: number): Promise<number> {
  await using host = await startHost(url, functions(200));
  await sleep(seconds * 1000);
  return pssOf(host.pid, ...childrenOf(host.pid));
}

/** The most that the host holds while it works through the first 80,000. */
async function underBacklog(driver: Driver, count: number): Promise<number> {
  await using queue = await driver.queue(true);
  await driver.fill(queue.name, orders(), count);
  await using host = await warren().start({
    url: driver.url,
    queue: queue.name,
    prefetch: 32,
    work: "echo",
  });
  let most = 0;
  await until("80,000 events", async () => {
    most = Math.max(most, pssOf(host.pid));
    return await driver.depth(queue.name) <= count - 80_000;
  });
  return most;
}

export const FOOTPRINT_ROWS: Row[] = [{
  key: "cold",
  title: "First reply from zero workers",
  unit: "ms",
  entries: [["An empty `deno run`", emptyDenoRun], ["Warren", firstReply]],
}, {
  key: "worker",
  title: "One warm idle worker",
  unit: "MB PSS",
  entries: [["Warren", warmWorker]],
}, {
  key: "idle",
  title: "A host with 200 idle functions",
  unit: "MB PSS",
  // V8 gives back the heap of a busy start only after some 20 s.
  entries: [1, 30].map((
    seconds,
  ) => [`${seconds} s after its start`, (driver) => idleHost(driver, seconds)]),
  maxRounds: 1,
}, {
  key: "start",
  title: "Start-up, until all serve",
  unit: "s",
  entries: [
    ["200 starts of an empty `deno run`, in turn", async () => await emptyDenoRun() / 5],
    ["200 functions", (driver) => startUp(driver, 200)],
  ],
  maxRounds: 2,
}, {
  key: "backlog",
  title: "The host under a backlog",
  unit: "MB PSS",
  entries: [100_000, 1_000_000].map((count) => [
    `${count.toLocaleString("en")} messages`,
    (driver) => underBacklog(driver, count),
  ]),
  maxRounds: 1,
}];
