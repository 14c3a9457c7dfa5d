import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";
import { runsOf } from "../../support/workflows.js";

const CONFIG = `{ workflow: true, retry: { attempts: 3, delay: 20, factor: 1 } }`;

const FLOWS = {
  saga: `async ({ id }, ctx) => {
    const step = (name) => ctx.step(name, (step) => report(id + " " + name, step, { key: step.key }), {
      undo: (result, step) => report(id + " undo " + name, step, { result }),
    });
    const results = [await step("one"), await step("two")];
    const paid = await ctx.waitFor("paid");
    if (paid.value.refuse) throw Object.assign(new Error("No"), { name: "PermanentError", code: "unpaid" });
    results.push(await step("three"));
    ctx.publish("finished", id);
    return { results, runId: ctx.runId, paid };
  }`,
  values: `async (_, ctx) => {
    const types = (value) => Object.values(value).map((one) => typeof one).join();
    const first = await ctx.step("make", () => ({ date: new Date(0), big: 2n ** 70n, none: null }));
    const before = await ctx.step("look", () => types(first));
    const bytes = await ctx.step("bytes", () => Uint8Array.of(1, 255));
    const nothing = await ctx.step("nothing", () => {});
    await ctx.sleep("a while", 50);
    return { before, after: types(first), bytes: [...bytes], nothing: nothing === undefined };
  }`,
  waits: `async (_, ctx) => {
    const missed = await ctx.waitFor("x", { timeout: 100 });
    await ctx.step("tell", ({ publish }) => publish("waits", "late", {
      headers: { "warren-run": ctx.runId, "warren-event": "x" },
    }));
    return [missed ?? "timed out", (await ctx.waitFor("x")).value, (await ctx.waitFor("early")).value];
  }`,
  loop: `async (_, ctx) => {
    const stop = ctx.waitFor("stop");
    for (let round = 1;; round++) {
      if (await Promise.race([stop, ctx.sleep("round", 10)])) return round > 3;
      if (round === 3) await ctx.step("tell", () => ctx.notify("loop", ctx.runId, "stop"));
    }
  }`,
  interrupted: `({ id }, ctx) =>
    Promise.race([ctx.step("long", (step) => report(id, step)), ctx.waitFor("stop")])
      .then(async (first) => (await ctx.step("next", (step) => report(id + " next", step)), first))`,
  gather: `async ({ id, count, target = "double" }, ctx) => {
    await report(id + " pass", ctx);
    const each = Array.from({ length: count }, (_, n) => ctx.invoke("part", target, n));
    return (await Promise.all(each)).reduce((sum, n) => sum + n, 0);
  }`,
  calls: `async (_, ctx) => {
    const codes = await Promise.all([
      ctx.invoke("missing", "nowhere", 1),
      ctx.invoke("refused", "double", "text"),
      ctx.invoke("silent", "unread", 1, { timeout: 100 }),
    ].map((call) => call.catch(({ code }) => code)));
    return [...codes, await ctx.invoke("child", "values", {}).then(({ nothing }) => nothing),
      await ctx.invoke("foreign", "foreign", 20), await ctx.step("call", ({ call }) => call("double", 4))];
  }`,
  misuse: `async ({ what }, ctx) => {
    if (what === "call") await ctx.call("double", 1);
    if (what === "nested") await ctx.step("outer", () => ctx.sleep("inner", 1));
    if (what === "large") await ctx.step("large", () => "x".repeat(2 ** 20));
    if (what === "map") await ctx.step("map", () => new Map(), { undo: (_, step) => report("unmap", step) });
    if (what === "option") await ctx.step("a", () => 1, { retries: 2 });
    if (what === "many") for (let n = 0; n <= 20_000; n++) ctx.waitFor("never");
  }`,
  // A later attempt awaits nothing, so that it cannot run into the timeout too.
  hostile: `({ how }, ctx) => ctx.step("bad", async ({ attempt }) => {
    if (attempt > 1) return "recovered at attempt " + attempt;
    if (how === "exit") Deno.exit(1);
    while (how === "spin");
    await new Promise((resolve) => setTimeout(resolve, 60_000));
  }, { timeout: 500 })`,
  long: `async (_, ctx) => {
    const nap = (ms) => () => new Promise((resolve) => setTimeout(resolve, ms));
    await ctx.step("longer than the function's timeout", nap(2200), { timeout: "20s" });
    return "slept";
  }`,
};

const flows = shared(async (use) => {
  const seen = use(witness());
  const files = Object.entries(FLOWS).map(([name, code]) => {
    const config = ["hostile", "long"].includes(name) ? `{ ...${CONFIG}, timeout: 500 }` : CONFIG;
    return [`functions/${name}.js`, seen.source(config, code)];
  });
  const fixture = use(
    await scene({
      ...Object.fromEntries(files),
      "functions/double.js": `export default (n) => {
        if (typeof n !== "number") throw Object.assign(new Error("No"), { name: "PermanentError", code: "nan" });
        return 2 * n;
      };`,
      "functions/guarded.js": `
        export const config = { workflow: { id: ({ id }) => id, keep: 1 }, http: "POST /guarded" };
        export const middleware = (input, ctx, next) => {
          ctx.state.user = ctx.http.headers.authorization;
          return ctx.state.user ? next() : "Who are you?";
        };
        export const onFailure = (error, { id }, ctx) => ctx.publish("failures", { id, code: error.code });
        export default async ({ fail }, ctx) => {
          await ctx.waitFor("go");
          if (fail) throw new Error("A secret");
          return [ctx.state.user, ctx.http.path, ctx.http.headers];
        };`,
    }),
  );
  const { peer } = fixture;
  await peer.channel.assertQueue("unread");
  await peer.channel.assertQueue("foreign");
  await peer.channel.consume("foreign", ({ content, properties: { replyTo, correlationId } }) => {
    peer.send(replyTo, `${Number(content) + 1}`, { correlationId });
  }, { noAck: true });
  const [finished, failures] = [await peer.collect("finished"), await peer.collect("failures")];
  return { ...fixture, seen, finished, failures, runs: use(await runsOf(fixture)) };
});

const idsOf = (seen, id) =>
  seen.of(new RegExp(`^${id} `)).map((run) => run.id.slice(id.length + 1));

concurrentTests({
  "a run's steps run once, and every request for it is answered at its end": async () => {
    const { runs, seen, finished, peer } = await flows();
    const first = runs.start("saga", "a");
    await runs.reaches("saga", "a", "waiting");
    const second = runs.start("saga", "a");
    await until("both callers", async () => (await runs.read("saga", "a")).callers === 2);
    await runs.notify("saga", "a", "paid", { cents: 5 });
    const { json } = await first;
    assert.deepEqual([json.runId, json.paid, json.results.length], [
      "a",
      { value: { cents: 5 } },
      3,
    ]);
    assert.deepEqual((await second).json, json);
    assert.deepEqual((await runs.start("saga", "a")).json, json);
    assert.deepEqual(idsOf(seen, "a"), ["one", "two", "three"]);
    await until("its publication", () => finished.some(({ text }) => text === "a"));
    assert.equal(finished.filter(({ text }) => text === "a").length, 1);
    assert.equal(peer.replies.filter(({ text }) => text.includes('"runId":"a"')).length, 3);
  },

  "a failed run's steps are undone, last first, each with its result": async () => {
    const { runs, seen, finished } = await flows();
    await runs.notify("saga", "b", "paid", { refuse: true });
    seen.hold("b undo two")("throw");
    assert.equal((await runs.start("saga", "b")).error, "unpaid");
    assert.deepEqual(idsOf(seen, "b"), ["one", "two", "undo two", "undo two", "undo one"]);
    assert.match(seen.of("b undo one")[0].result, /^[\da-f-]{36}$/);
    assert.ok(!finished.some(({ text }) => text === "b"));
  },

  "a step out of attempts fails its run, and a retry goes on from what was not undone":
    async () => {
      const { runs, seen } = await flows();
      for (let times = 0; times < 3; times++) seen.hold("c two")("throw");
      const { error, text } = await runs.start("saga", "c");
      assert.equal(error, "failed");
      assert.doesNotMatch(text, /Told to/);
      assert.deepEqual(seen.of("c two").map(({ attempt }) => attempt), [1, 2, 3]);
      await runs.reaches("saga", "c", "failed");
      await runs.notify("saga", "c", "paid");
      assert.equal((await runs.control("saga", "c", "retry")).error, undefined);
      await runs.reaches("saga", "c", "done");
      assert.deepEqual(idsOf(seen, "c").slice(4), ["undo one", "one", "two", "three"]);
      // A step that was undone must not look like a repeat to the service that it calls.
      const keys = (name) => new Set(seen.of(`c ${name}`).map(({ key }) => key)).size;
      assert.deepEqual([keys("one"), keys("two")], [2, 1]);
      assert.equal((await runs.control("saga", "c", "retry")).error, "conflict");
    },

  "a cancel undoes the steps, and an undo that fails is shown and can be retried": async () => {
    const { runs, seen, host } = await flows();
    for (let times = 0; times < 3; times++) seen.hold("d undo two")("throw");
    const release = seen.hold("d two");
    const reply = runs.start("saga", "d");
    await seen.saw("d two");
    await runs.control("saga", "d", "cancel");
    release();
    assert.equal((await reply).error, "cancelled");
    assert.equal((await runs.reaches("saga", "d", "cancelled")).failedUndos, 1);
    await host.logged({ event: "run_cancelled", runId: "d", failedUndos: 1 });
    await runs.control("saga", "d", "retry");
    assert.equal((await runs.reaches("saga", "d", "cancelled")).failedUndos, undefined);
    assert.deepEqual(idsOf(seen, "d").slice(4), ["undo two", "undo one", "undo two"]);
    assert.equal((await runs.control("saga", "nobody", "cancel")).error, "not_found");
  },

  "a step's result is the same before and after a replay": async () => {
    const { runs } = await flows();
    const types = "string,bigint,object";
    assert.deepEqual((await runs.start("values", "e")).json, {
      ...{ before: types, after: types },
      ...{ bytes: [1, 255], nothing: true },
    });
  },

  "an early event is kept once, and a wait that timed out swallows none": async () => {
    const { runs } = await flows();
    for (const _ of [1, 2]) await runs.notify("waits", "f", "early", "first", { messageId: "m" });
    assert.deepEqual((await runs.start("waits", "f")).json, ["timed out", "late", "first"]);
    assert.equal((await runs.reaches("waits", "f", "done")).keptEvents, 0);
  },

  "a wait that lost one race can win the next": async () => {
    assert.equal((await (await flows()).runs.start("loop", "g")).json, true);
  },

  "an event wins a race against a step that is still running": async () => {
    const { runs, seen } = await flows();
    const release = seen.hold("h");
    const reply = runs.start("interrupted", "h");
    await seen.saw("h");
    await runs.notify("interrupted", "h", "stop", "now");
    await seen.saw("h next");
    release();
    assert.deepEqual((await reply).json, { value: "now" });
  },

  "a run that gathers 1,000 invokes replays at most twice a second": async () => {
    const { runs, seen } = await flows();
    assert.equal((await runs.start("gather", "i", { count: 1000 })).json, 999_000);
    // A slow machine makes more passes, but only the last may come within 500 ms of the one before.
    const times = seen.of("i pass").map(({ at }) => at).slice(0, -1);
    const gaps = times.slice(1).map((at, n) => at - times[n]);
    assert.deepEqual(gaps.filter((gap) => gap < 500), []);
  },

  "an invoke reaches a function, a workflow or another server, or says why not": async () => {
    const { json } = await (await flows()).runs.start("calls", "j");
    assert.deepEqual(json, ["unroutable", "nan", "timeout", true, "21", 8]);
  },

  "misuse and limits fail the run with the cause": async () => {
    const { runs, seen } = await flows();
    for (
      const [what, cause] of Object.entries({
        call: /ctx.call outside a step/,
        nested: /ctx.sleep cannot be used inside a step/,
        large: /step "large" cannot be recorded.*1MB/,
        map: /step "map" cannot be recorded.*Map/,
        option: /ctx.step has no option "retries"/,
        many: /20000 steps/,
      })
    ) {
      assert.ok((await runs.start("misuse", what, { what })).error);
      assert.match((await runs.reaches("misuse", what, "failed")).error.message, cause);
    }
    assert.equal(seen.of("unmap").length, 1);
  },

  "a message that is not fit for a run is a dead letter that says why": async () => {
    const { runs, peer } = await flows();
    const refusal = async () => (await peer.take("loop.dead")).headers["warren-error-message"];
    await peer.send("loop", {});
    assert.match(await refusal(), /needs a messageId/);
    await peer.send("loop", {}, { headers: { "warren-run": "k" } });
    assert.match(await refusal(), /warren-event must be text/);
    await runs.notify("loop", "k", "big", "x".repeat(2 ** 20 + 1));
    assert.match(await refusal(), /1MB at most/);
    await Promise.all(Array.from({ length: 1001 }, () => runs.notify("loop", "k", "small")));
    assert.match(await refusal(), /already keeps 1000 events/);
  },

  "a step that hangs, spins or exits spends an attempt, and its run goes on": async () => {
    const { runs } = await flows();
    for (const how of ["hang", "spin", "exit"]) {
      assert.equal((await runs.start("hostile", how, { how })).json, "recovered at attempt 2");
    }
  },

  "a step may have a longer timeout than its function": async () => {
    const { runs, host } = await flows();
    assert.equal((await runs.start("long", "l")).json, "slept");
    assert.deepEqual(host.find({ function: "long", event: /failed/ }), []);
  },

  "middleware admits a run, onFailure follows its failure, and keep removes it": async () => {
    const { runs, host, failures } = await flows();
    const { origin } = await host.logged({ event: "gateway" });
    const post = (input, authorization) =>
      fetch(`${origin}/guarded`, {
        method: "POST",
        headers: { "content-type": "application/json", ...authorization && { authorization } },
        body: JSON.stringify(input),
      });
    assert.equal(await (await post({ id: "m" })).json(), "Who are you?");
    assert.equal(await runs.read("guarded", "m"), undefined);
    const replies = [post({ id: "m" }, "ann"), post({ id: "n", fail: true }, "ann")];
    await runs.reaches("guarded", "m", "waiting");
    assert.equal((await (await post({ id: "m" }, "bob")).json()).error.code, "conflict");
    for (const id of ["m", "n"]) await runs.notify("guarded", id, "go");
    assert.deepEqual(await (await replies[0]).json(), ["ann", "/guarded", {}]);
    assert.doesNotMatch(await (await replies[1]).text(), /secret/);
    assert.deepEqual((await until("onFailure", () => failures[0])).json, {
      id: "n",
      code: "failed",
    });
    await until("the run to go", async () => !await runs.read("guarded", "m"));
  },
});
