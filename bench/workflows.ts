import { Buffer } from "node:buffer";
import { setTimeout as sleep } from "node:timers/promises";
import { startHost } from "./contenders.ts";
import type { Driver, Traffic } from "./driver.ts";
import { pssOf, until } from "./processes.ts";
import type { Row } from "./table.ts";

/** Each start is its number, which becomes its run's id. */
const STARTS: Traffic = {
  contentType: "application/json",
  request: (serial) => Buffer.from(`${serial}`),
  accepts: () => false,
};

function workflow(queue: string, handler: string): string {
  return `export const config = { queue: "${queue}", workflow: { id: String } };
    export default ${handler};`;
}

/** The host that began the runs, after a rest, and then one that is started on the same store. */
async function withWaitingRuns(driver: Driver, count: number): Promise<number[]> {
  await using cleanup = new AsyncDisposableStack();
  const [queue, begun] = [cleanup.use(await driver.queue()), cleanup.use(await driver.queue(true))];
  const folder = await Deno.makeTempDir({ prefix: "warren-bench-" });
  cleanup.defer(() => Deno.remove(folder, { recursive: true }));
  const handler = `async (_, ctx) => {
    await ctx.step("begin", ({ publish }) => publish("${begun.name}", ""));
    await ctx.waitFor("paid");
  }`;
  const afterRest = async (work?: () => Promise<void>): Promise<number> => {
    await using host = await startHost(driver.url, { "flow.js": workflow(queue.name, handler) }, {
      env: { WARREN_STORE: `sqlite:${folder}/store.sqlite` },
    });
    await work?.();
    // An idle host shrinks its heap within 20 s.
    await sleep(22_000);
    return pssOf(host.pid);
  };
  const first = await afterRest(async () => {
    await driver.fill(queue.name, STARTS, count);
    for (let runs = 1000; runs <= count; runs += 1000) {
      await until(`${runs} runs`, async () => await driver.depth(begun.name) >= runs);
    }
  });
  return [first, await afterRest()];
}

/** Both hosts' figures come from one measurement, which takes minutes. */
function waitingEntries(): Row["entries"] {
  return [1000, 100_000].flatMap((count) => {
    let measured: Promise<number[]> | undefined;
    return ["the host that began them", "a new host"].map((host, index): Row["entries"][0] => [
      `${count.toLocaleString("en")} runs, ${host}`,
      async (driver) => {
        const figure = (await (measured ??= withWaitingRuns(driver, count)))[index];
        if (index === 1) measured = undefined;
        return figure;
      },
    ]);
  });
}

/** One run that awaits `count` invokes together. */
async function gather(driver: Driver, count: number): Promise<{ seconds: number; passes: number }> {
  // A wake that the run no longer needs can arrive after its end.
  await using queue = await driver.queue(true);
  await using callee = await driver.queue();
  await using done = await driver.queue(true);
  let passes = 0;
  await using counter = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen(): void {} },
    () => new Response(`${++passes}`),
  );
  // What a workflow does outside a step, it does in every pass.
  const handler = `async (_, ctx) => {
    await (await fetch("http://127.0.0.1:${counter.addr.port}")).text();
    const invoke = (_, n) => ctx.invoke("echo " + n, "echo", n);
    const echoes = await Promise.all(Array.from({ length: ${count} }, invoke));
    if (echoes.every((echo, n) => echo === n)) ctx.publish("${done.name}", "");
  }`;
  await using _ = await startHost(driver.url, {
    "flow.js": workflow(queue.name, handler),
    "echo.js": `export const config = { queue: "${callee.name}" }; export default (n) => n;`,
  });
  const start = performance.now();
  await driver.fill(queue.name, STARTS, 1);
  await until("the run's end", async () => await driver.depth(done.name) > 0);
  return { seconds: (performance.now() - start) / 1000, passes };
}

function gatherRow(figure: "seconds" | "passes", key: string, title: string, unit: string): Row {
  const entries: Row["entries"] = [1000, 10_000].map((count) => [
    `${count.toLocaleString("en")} invokes`,
    async (driver) => (await gather(driver, count))[figure],
  ]);
  return { key, title, unit, entries, maxRounds: 1 };
}

export const WORKFLOW_ROWS: Row[] = [
  {
    key: "waiting",
    title: "The host with waiting runs",
    unit: "MB PSS",
    entries: waitingEntries(),
    maxRounds: 1,
  },
  gatherRow("seconds", "gather", "A run that gathers invokes", "s"),
  gatherRow("passes", "passes", "The passes of such a run", "passes"),
];
