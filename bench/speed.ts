import { pbkdf2Sync } from "node:crypto";
import {
  BARE_CHILD,
  BASELINE,
  BASELINE_ON_DENO,
  type Contender,
  NESTJS,
  RABBITMQ_CLIENT,
  RASCAL,
  type Task,
  warren,
} from "./contenders.ts";
import { blobs, type Driver, orders, type Run, type Traffic } from "./driver.ts";
import { brokerPids, descendantsOf, processorTimeOf, until } from "./processes.ts";
import { median, type Row } from "./table.ts";

const WARM_UP = 3000;

interface Load extends Pick<Task, "prefetch" | "work"> {
  inFlight: number;
  /** The milliseconds for which the load is first run unmeasured, and then measured. */
  rehearsed: number;
  measured: number;
  /** What the names of the contender's other queues add to its first's. */
  moreQueues: string[];
  traffic(contender: Contender): Traffic;
  /** For the warm-up, if `traffic` is too slow for that. */
  light?(): Traffic;
  figure(run: Run): number;
}

const BUSY: Load = {
  prefetch: 256,
  inFlight: 200,
  rehearsed: 500,
  measured: 2000,
  moreQueues: [],
  work: "echo",
  traffic: ({ wrapped }) => orders(wrapped),
  figure: ({ perSecond }) => perSecond,
};

/** Each measurement has a new queue and a new process, so that no round inherits another's luck. */
export function calling(given: Partial<Load>, ...contenders: Contender[]): Row["entries"] {
  const load = { ...BUSY, ...given };
  const { prefetch, work, inFlight, traffic } = load;
  return contenders.map((contender) => [contender.name, async (driver) => {
    await using cleanup = new AsyncDisposableStack();
    const { name: queue } = cleanup.use(await driver.queue(true));
    for (const suffix of load.moreQueues) cleanup.use(await driver.queue(true, queue + suffix));
    const { pid, others = [] } = cleanup.use(
      await contender.start({ url: driver.url, queue, prefetch, work }),
    );
    // Light and many first, since a slow load takes long to make the JIT compile anything.
    const light = load.light?.() ?? traffic(contender);
    await driver.call(queue, light, load.rehearsed > 0 ? 200 : 1, WARM_UP);
    if (load.rehearsed > 0) await driver.call(queue, traffic(contender), inFlight, load.rehearsed);
    const broker = brokerPids();
    const times = (): number[] =>
      [[pid, ...others].flatMap((pid) => [pid, ...descendantsOf(pid)]), broker].map(
        processorTimeOf,
      );
    const before = times();
    const run = await driver.call(queue, traffic(contender), inFlight, load.measured);
    const costs = times().map((time, index) => (time - before[index]) / run.latencies.length);
    return { figure: load.figure(run), costs };
  }]);
}

/** Events a second, from when the contender is ready until the queue is empty. */
export async function drain(
  driver: Driver,
  contender: Contender,
  count: number,
  prefetch: number,
): Promise<number> {
  await using queue = await driver.queue();
  await driver.fill(queue.name, orders(), count);
  await using _ = await contender.start({
    url: driver.url,
    queue: queue.name,
    prefetch,
    work: "echo",
  });
  const left = await driver.depth(queue.name);
  const start = performance.now();
  await until("an empty queue", async () => await driver.depth(queue.name) === 0);
  const perSecond = left / (performance.now() - start) * 1000;
  // The reply to this comes after the events that the contender still holds.
  await driver.call(queue.name, orders(), 1, 0);
  return perSecond;
}

/** How many rounds of PBKDF2 take 5 ms on this machine. */
function fiveMilliseconds(): number {
  const times = Array.from({ length: 9 }, () => {
    const start = performance.now();
    pbkdf2Sync("password", "salt", 20_000, 32, "sha256");
    return performance.now() - start;
  });
  return Math.round(20_000 * 5 / median(times));
}

export function speedRows(): Row[] {
  const rounds = fiveMilliseconds();
  const computing: Partial<Load> = {
    prefetch: 32,
    inFlight: 64,
    work: "compute",
    traffic: () => orders(false, { rounds }),
    light: () => orders(false, { rounds: 1 }),
  };
  return [{
    key: "rpc",
    title: "RPC, 200 in flight, prefetch 256",
    unit: "calls/s",
    entries: calling({}, BASELINE, warren(), NESTJS, RABBITMQ_CLIENT, RASCAL),
  }, {
    key: "default",
    title: "RPC, 200 in flight, the default prefetch of 32",
    unit: "calls/s",
    entries: calling({ prefetch: 32 }, BASELINE, warren(), BARE_CHILD),
  }, {
    key: "events",
    title: "Draining 200,000 events",
    unit: "events/s",
    entries: [BASELINE, warren()].map((
      one,
    ) => [one.name, (driver) => drain(driver, one, 200_000, 256)]),
  }, {
    key: "latency",
    title: "One call at a time: median latency",
    unit: "ms",
    entries: calling(
      { inFlight: 1, figure: ({ latencies }) => median(latencies) },
      BASELINE,
      warren(),
      BARE_CHILD,
    ),
  }, {
    key: "cpu",
    title: "A 5 ms CPU-bound function, default config",
    unit: "calls/s",
    entries: calling(
      computing,
      BASELINE_ON_DENO,
      warren(),
      warren("Warren, held to one worker", { preload: import.meta.resolve("./one_core.ts") }),
    ),
  }, {
    key: "burst",
    title: "A one-second burst of that, from one warm worker",
    unit: "calls/s",
    entries: calling({ ...computing, rehearsed: 0, measured: 1000 }, BASELINE_ON_DENO, warren()),
  }, {
    key: "large",
    title: "1 MB bodies, 16 in flight",
    unit: "calls/s",
    entries: calling(
      { prefetch: 32, inFlight: 16, traffic: blobs, light: orders },
      BASELINE,
      warren(),
    ),
  }];
}
