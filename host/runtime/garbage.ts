// V8 limits its heap, and collects dead buffers by a count of its own. Large messages leave both
// kinds of garbage, which together would pass the worker's `memory` before V8 saw a need to act.

import type { Link } from "../ipc/link.ts";
import { COLLECTOR } from "../ipc/protocol.ts";

const collect: (options?: { type: "minor" }) => void = Reflect.get(globalThis, COLLECTOR);

/** While it is decoded, run and answered, a message can take about this many times its size. */
const SWELLING = 8;

/** Collects garbage each time that large frames of a sixteenth of `memory` have come or gone. */
export function collectAfterLargeFrames(link: Link, memory: number): void {
  const { total, largest } = link.large;
  if (total < memory / 16) return;
  link.large = { total: 0, largest: 0 };
  // Most of it is young. A full collection takes longer, so it waits until room is getting short.
  collect({ type: "minor" });
  const { heapUsed, external } = Deno.memoryUsage();
  if (heapUsed + external + SWELLING * largest > memory / 4) collect();
}
