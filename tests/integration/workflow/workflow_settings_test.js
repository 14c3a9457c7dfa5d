// Workflows together with the other keys of `config`.

import assert from "node:assert/strict";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { runsOf } from "../../support/workflows.js";

const flow = (config, handler, top = "") =>
  `${top}
  export const config = { ${config} };
  export default ${handler};`;

const flows = shared(async (use) => {
  const fixture = use(
    await scene({
      ...checkoutImports(),
      "functions/_warren.js": `
        export const config = { workflow: true, group: "all", retry: { attempts: 2, delay: 1 } };
        export const middleware = (_, ctx, next) => (ctx.state.from = "above", next());
        export const onFailure = ({ code }, input, ctx) => ctx.publish("failures", [ctx.name, code]);`,
      "functions/plain.js": flow(
        "workflow: false",
        `async (size) => (await Promise.all(["x".repeat(size)]))[0]`,
      ),
      "functions/inherits.js": flow(
        "",
        `async (_, ctx) => [ctx.state.from, await ctx.step("a", ({ attempt }) => {
          throw new Error("Attempt " + attempt);
        }).catch(({ message }) => message), await ctx.invoke("b", "plain", 2)]`,
      ),
      "functions/small.js": flow(
        "maxBody: 1000",
        `(_, ctx) => ctx.invoke("big", "plain", 2000).then(({ length }) => length)`,
      ),
      "functions/hooked.js": flow("", `(_, ctx) => ctx.step("a", () => 1)`),
      "functions/checked.js": flow(
        `input: z.object({ n: z.number().default(1) }), output: z.number().max(5)`,
        `async ({ n }, ctx) => {
          await ctx.step("a", () => {}, { undo: (_, step) => step.publish("undone", n) });
          await ctx.sleep("b", 1);
          return n;
        }`,
        `import { z } from "zod";`,
      ),
      "functions/nest.js": flow(
        `envelope: "nestjs"`,
        `{ add: async ({ n }, ctx) => n + (await ctx.waitFor("more")).value }`,
      ),
      "functions/web.js": flow(
        `http: { route: "POST /web", async: true }`,
        `async (_, ctx) => reply((await ctx.waitFor("go")).value, { status: 201 })`,
        `import { reply } from "warren";`,
      ),
      "functions/values.js": flow(
        "",
        `async function* (_, ctx) {
          yield await ctx.step("a", () => 1);
          await ctx.sleep("b", 1);
          yield 2;
        }`,
      ),
      "functions/silent.js": flow("reply: false", `(_, ctx) => ctx.invoke("a", "plain", 1)`),
      "functions/timed.js": flow(
        `schedule: "* * * * * *"`,
        `async (_, ctx) => (await ctx.sleep("a", 1), ctx.publish("ticks", ctx.runId))`,
      ),
    }),
  );
  const collected = {};
  for (const name of ["failures", "undone", "ticks"]) {
    collected[name] = await fixture.peer.collect(name);
  }
  return { ...fixture, ...collected, runs: use(await runsOf(fixture)) };
});

concurrentTests({
  "a workflow takes its settings and middleware from above, and shares a group": async () => {
    const { runs } = await flows();
    assert.deepEqual((await runs.start("inherits", "a")).json, ["above", "Attempt 2", "xx"]);
  },

  "a workflow's maxBody limits its input, and not an invoke's reply": async () => {
    const { runs } = await flows();
    assert.equal((await runs.start("small", "a")).json, 2000);
    assert.equal((await runs.start("small", "b", { pad: "x".repeat(1000) })).error, "too_large");
  },

  "onFailure runs for a refused start, and not for a refused cancel": async () => {
    const { runs, peer, failures } = await flows();
    await runs.start("hooked", "a");
    assert.equal((await runs.control("hooked", "a", "cancel")).error, "conflict");
    assert.equal((await peer.call("hooked", {})).error, "bad_input");
    const codes = () =>
      failures.filter(({ json }) => json[0] === "hooked").map(({ json }) => json[1]);
    await until("onFailure", () => codes().includes("bad_input"));
    assert.deepEqual(codes(), ["bad_input"]);
  },

  "a bad input starts no run, and a bad output fails the run and undoes it": async () => {
    const { runs, undone } = await flows();
    assert.equal((await runs.start("checked", "a")).json, 1);
    assert.equal((await runs.start("checked", "b", { n: "x" })).error, "bad_input");
    assert.equal(await runs.read("checked", "b"), undefined);
    assert.equal((await runs.start("checked", "c", { n: 6 })).error, "bad_output");
    assert.equal((await until("the undo", () => undone[0])).json, 6);
  },

  "a NestJS request starts a run and gets its result": async () => {
    const { runs } = await flows();
    await runs.notify("nest", "a", "more", 2);
    const { json } = await runs.start("nest", "a", { pattern: "add", data: { n: 1 } });
    assert.equal(json.response, 3);
  },

  "an HTTP request can start a run at once, and fetch its result and status later": async () => {
    const { runs, host } = await flows();
    const { origin } = await host.logged({ event: "gateway" });
    const post = async (more) => {
      const headers = { "idempotency-key": "a", "content-type": "application/json", ...more };
      const response = await fetch(`${origin}/web`, { method: "POST", headers, body: "{}" });
      return [response.status, await response.json()];
    };
    assert.deepEqual(await post({ prefer: "respond-async" }), [202, { id: "a" }]);
    await runs.notify("web", "a", "go", 7);
    await runs.reaches("web", "a", "done");
    assert.deepEqual(await post(), [201, 7]);
  },

  "a generator's values are collected over its passes": async () => {
    assert.deepEqual((await (await flows()).runs.start("values", "a")).json, [1, 2]);
  },

  "a workflow with reply: false still gets the replies to its invokes": async () => {
    const { runs, peer } = await flows();
    await peer.send("silent", {}, { messageId: "a", replyTo: "nowhere" });
    assert.equal((await runs.reaches("silent", "a", "done")).answered, 0);
  },

  "each tick of a schedule starts a run": async () => {
    const { ticks } = await flows();
    await until("two runs", () => new Set(ticks.map(({ text }) => text)).size > 1);
  },
});
