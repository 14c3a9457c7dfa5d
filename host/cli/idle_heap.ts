// V8 gives memory back only when a program allocates next to nothing. A host never does: it renews
// its queues, polls its files and sends heartbeats. So it would keep the heap of its busiest moment.

import { cpuUsage } from "node:process";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/** The host is idle once it has had no call for this many milliseconds. */
const INTERVAL = 10_000;

/** A host that uses more of a core than this has other work, such as delayed messages to send on. */
const IDLE_SHARE = 0.05;

/** A collection blocks the thread and drops compiled code, so the heap must have grown this much. */
const GROWTH = 1.25;

/**
 * Shrinks the heap of an idle host. `lastBusy` tells when a function last had a call, by
 * `performance.now()`.
 */
export function shrinkHeapWhenIdle(lastBusy: () => number): Disposable {
  let processor = cpuUsage();
  let shrunkTo = 0;
  let collect: ((options: object) => void) | undefined;
  const timer = setInterval(() => {
    const { user, system } = cpuUsage(processor);
    const idle = performance.now() - lastBusy() >= INTERVAL &&
      (user + system) / 1000 < IDLE_SHARE * INTERVAL;
    if (idle && Deno.memoryUsage().heapTotal > GROWTH * shrunkTo) {
      (collect ??= collector())({ type: "major", flavor: "last-resort" });
      shrunkTo = Deno.memoryUsage().heapTotal;
    }
    processor = cpuUsage();
  }, INTERVAL);
  return { [Symbol.dispose]: () => clearInterval(timer) };
}

/** The flag gives `gc` to contexts that are made after it, so the host needs none at its start. */
function collector(): (options: object) => void {
  setFlagsFromString("--expose-gc");
  return runInNewContext("gc");
}
