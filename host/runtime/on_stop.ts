// Runs the `onStop` hooks of a worker's functions.

import type { OnStop } from "../api/hooks.ts";
import { runAsFunction } from "./async_context.ts";
import type { Served } from "./calls.ts";
import { failureOf } from "./failure.ts";
import { writeLog } from "./log.ts";

/**
 * Each hook runs once, however many functions have it. Inner ones go first, so that a function can
 * still use what a `_warren.ts` closes. Those of one depth run together.
 */
export async function runOnStop(functions: readonly Served[]): Promise<void> {
  const hooks = new Map<OnStop, { depth: number; name?: string }>();
  for (const { module, environment } of functions) {
    for (const [depth, hook] of module.onStop.toReversed().entries()) {
      const known = hooks.get(hook);
      const name = known ? undefined : environment.name;
      hooks.set(hook, { depth: Math.min(depth, known?.depth ?? depth), name });
    }
  }
  const rounds = Map.groupBy(hooks, ([, { depth }]) => depth);
  for (const [, round] of [...rounds].sort(([a], [b]) => b - a)) {
    await Promise.all(round.map(([hook, { name }]) => runAsFunction(name, () => attempt(hook))));
  }
}

async function attempt(hook: OnStop): Promise<void> {
  try {
    await hook();
  } catch (thrown) {
    const { message, stack } = failureOf(thrown);
    const fields = { event: "hook_failed", stack };
    writeLog({ level: "error", message: `onStop failed: ${message}`, fields }, undefined);
  }
}
