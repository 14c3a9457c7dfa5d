import { commandOf } from "./processes.js";

// Deno does not tell a file which of its tests will run, so the command line has to.
const IS_FILTERED = /\s--filter\b/.test(commandOf(Deno.pid));

/**
 * Declares a test for each of `tests`, which maps names to functions. Deno runs a file's tests one
 * by one, but these overlap: the first starts them all, and each then reports its own result. Under
 * `--filter` only those that it selects run, one by one. `options` go to `Deno.test`.
 */
export function concurrentTests(tests, options = {}) {
  let runs;
  for (const [name, test] of Object.entries(tests)) {
    Deno.test(name, options, async () => {
      if (!IS_FILTERED) {
        runs ??= new Map(Object.entries(tests).map(([name, test]) => [name, Promise.try(test)]));
        await Promise.allSettled(runs.values());
      }
      // A result is reported once, so that `--repeats` and `--retry` run the test again.
      const run = runs?.get(name) ?? test();
      runs?.delete(name);
      await run;
    });
  }
}
