import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { scene } from "../../support/scene.js";
import { witness } from "../../support/witness.js";
import { runsOf } from "../../support/workflows.js";

/** A workflow that runs the steps `added`, then the step "hold", and then `rest`. */
const flow = (seen, added, rest) =>
  seen.source(
    "{ workflow: true, retry: false }",
    `async (_, ctx) => {
      for (const name of ${
      JSON.stringify(added)
    }) await ctx.step(name, (step) => report(name, step));
      await ctx.step("hold", () => {}, { undo: (_, step) => report("release", step) });
      ${rest}
    }`,
  );

async function edit({ project, host }, source) {
  project.write("functions/flow.js", source);
  await host.logged({ event: "reloaded" });
}

concurrentTests({
  "a failed run's undo is reached past a step that an edit has added, which does not run":
    async () => {
      await using seen = witness();
      const rest = `throw new Error("No stock");`;
      await using fixture = await scene({ "functions/flow.js": flow(seen, [], rest) });
      await using runs = await runsOf(fixture);
      seen.hold("release")("throw");
      await runs.start("flow", "a");
      assert.equal((await runs.reaches("flow", "a", "failed")).failedUndos, 1);
      await edit(fixture, flow(seen, ["new"], rest));
      await runs.control("flow", "a", "retry");
      assert.equal((await runs.reaches("flow", "a", "failed")).failedUndos, undefined);
      assert.deepEqual([seen.of("release").length, seen.of("new").length], [2, 0]);
    },

  "a cancelled run's undo is reached past several steps that an edit has added": async () => {
    await using seen = witness();
    const rest = `await ctx.waitFor("go"); await ctx.step("ship", (step) => report("ship", step));`;
    await using fixture = await scene({ "functions/flow.js": flow(seen, [], rest) });
    await using runs = await runsOf(fixture);
    const reply = runs.start("flow", "a");
    await runs.reaches("flow", "a", "waiting");
    await edit(fixture, flow(seen, ["new", "newer"], rest));
    await runs.control("flow", "a", "cancel");
    assert.equal((await reply).error, "cancelled");
    assert.deepEqual([seen.of("release").length, seen.of("ship").length], [1, 0]);
  },

  "a cancel waits for a step whose worker died, since it may have had its effect": async () => {
    await using seen = witness();
    const rest = `await ctx.step("charge", (step) => report("charge", step), {
      retry: { delay: 200 },
      undo: (_, step) => report("refund", step),
    });`;
    await using fixture = await scene({ "functions/flow.js": flow(seen, [], rest) });
    await using runs = await runsOf(fixture);
    const crash = seen.hold("charge");
    const reply = runs.start("flow", "a");
    await seen.saw("charge");
    await runs.control("flow", "a", "cancel");
    // Twice, so that the next attempt is not yet due when the run next wakes.
    seen.hold("charge")("crash");
    crash("crash");
    assert.equal((await reply).error, "cancelled");
    assert.deepEqual([seen.of("refund").length, seen.of("release").length], [1, 1]);
  },
});
