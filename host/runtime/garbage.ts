// V8 limits its heap, and collects dead buffers by a count of its own. Large messages leave both
// kinds of garbage, which together would pass the worker's `memory` before V8 saw a need to act.

import type { Link } from "../ipc/link.ts";
import { COLLECTOR } from "../ipc/protocol.ts";

const collect: (options?: { type: "minor" }) => void = Reflect.get(globalThis, COLLECTOR);

let collectedAt = 0;

/** Collects garbage each time that large frames of a sixteenth of `memory` have come or gone. */
export function collectAfterLargeFrames({ largeBytes }: Link, memory: number): void {
  if (largeBytes - collectedAt < memory / 16) return;
  collectedAt = largeBytes;
  // Most of it is young, and a full collection takes ten times as long.
  collect({ type: "minor" });
  const { heapUsed, external } = Deno.memoryUsage();
  if (heapUsed + external > memory / 6) collect();
}
