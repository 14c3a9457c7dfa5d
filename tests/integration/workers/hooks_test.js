import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const REPORT = `export const onFailure = (error, input, ctx) => ctx.publish("reports", {
  name: ctx.name,
  code: error.code,
  attempt: ctx.attempt,
  input: input instanceof Uint8Array ? input.length + " bytes" : input ?? "none",
});`;

const NEVER = `{ "~standard": { validate: () => ({ issues: [{ message: "no" }] }) } }`;
const withSchema = (side) => `export const config = { ${side}: ${NEVER} }; export default () => 1;`;
const ONCE = { retry: false };
/** The timeout also holds for the code that is meant to finish, so it must outlast a stall. */
const TIMED = { ...ONCE, timeout: 1500 };
const THROWS = `() => { throw new Error("own"); }`;
const HOG = `() => { for (const a = [];;) a.push({ a: [a.length] }); }`;

/** For each function: its source, the code of its failure, and the input that the hook gets. */
const FAILURES = {
  throws: [source(THROWS, { retry: { attempts: 2, delay: 1 } }), "failed"],
  hangs: [source("() => new Promise(() => {})", TIMED), "timeout"],
  loops: [source("() => { for (;;); }", TIMED), "timeout"],
  exits: [source("() => Deno.exit(1)", ONCE), "crashed"],
  hog: [source(HOG, { ...ONCE, memory: "64MB" }), "out_of_memory"],
  unfit: [withSchema("input"), "bad_input"],
  unreadable: [source("() => 1", { body: "json" }), "bad_input", "4 bytes"],
  result: [withSchema("output"), "bad_output"],
  large: [source("() => 1", { maxBody: 200 }), "too_large", "none"],
  lost: [source(`(_, ctx) => ctx.publish("nowhere", 1)`), "unroutable"],
};
const BODIES = { unreadable: "{{{{", large: "x".repeat(201) };

const BAD_HOOKS = {
  throws: `(_, __, ctx) => { ctx.publish("reports", { name: "leak" }); throw new Error("hook"); }`,
  loops: "() => { for (;;); }",
  exits: "() => Deno.exit(1)",
};

const named = (folder, table, sourceOf) =>
  Object.entries(table).map(([name, row]) => [`functions/${folder}/${name}.js`, sourceOf(row)]);

const hookScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/fail/_warren.js": REPORT,
      ...Object.fromEntries([
        ...named("fail", FAILURES, ([text]) => text),
        ...named(
          "fail/hook",
          BAD_HOOKS,
          (hook) => source(THROWS, TIMED, `export const onFailure = ${hook};`),
        ),
      ]),
      "functions/fail/batch.js": source(
        `(all) => all.map((one) => { if (one === "bad") throw new Error("own"); return one; })`,
        { batch: { size: 3, wait: "30s" } },
      ),
      "functions/types.js": `export default {
        paid: () => "paid", "com.shop.Paid": () => "spring", types() { return this.paid() + " by key"; },
      };`,
      "functions/nest.js": `export const config = { envelope: "nestjs" };
        export default { sum: () => "sum", '{"a":1,"b":2}': () => "object", "*": () => "rest" };`,
      "functions/careless.js": source(
        `(input) => { if (input === "throw") throw new Error("own"); return input; }`,
        {},
        `export const middleware = async (_, __, next) => { next(); await sleep(5); };`,
      ),
      "functions/wrapped.js": source(
        `(all) => all.map((one) => {
          if (one === "bad") throw new Error("own");
          return one + " of " + all.length;
        })`,
        { batch: { size: 2, wait: "30s" } },
        `
        export const middleware = async (input, _, next) => {
          if (input === "denied") return "no";
          if (input === "twice") await next();
          return await next().catch(() => "caught");
        };`,
      ),
      "functions/stop/_warren.js": `export const onStop = () => console.log("shared stop");`,
      "functions/stop/idle.js": source(
        "() => calls++",
        { idle: 100 },
        `let calls = 0;
        export const onStop = async () => { await sleep(50); console.log("own stop " + calls); };`,
      ),
      "functions/stop/throws.js": source(
        "() => 1",
        { idle: 0 },
        `export const onStop = ${THROWS};`,
      ),
      "functions/stop/hangs.js": source(
        "() => Deno.pid",
        { idle: 0 },
        `export const onStop = () => sleep(60_000);`,
      ),
    }),
  );
  const reports = await fixture.peer.collect("reports");
  const reportsOf = (name) => reports.map(({ json }) => json).filter((one) => one.name === name);
  return { ...fixture, reportsOf };
});

concurrentTests({
  ...Object.fromEntries(
    Object.entries(FAILURES).map(([name, [, code, input = "in"]]) => [
      `onFailure runs once before the dead letter of a function that fails (${name})`,
      async () => {
        const { peer, reportsOf } = await hookScene();
        await peer.send(`fail.${name}`, BODIES[name] ?? "in", { contentType: "text/plain" });
        assert.equal((await peer.take(`fail.${name}.dead`)).error, code);
        await until("the report", () => reportsOf(`fail.${name}`).length > 0);
        const attempt = name === "throws" ? 2 : 1;
        assert.deepEqual(reportsOf(`fail.${name}`), [
          { name: `fail.${name}`, code, attempt, input },
        ]);
      },
    ]),
  ),

  ...Object.fromEntries(
    Object.keys(BAD_HOOKS).map((name) => [
      `the error reply follows an onFailure that ${name}`,
      async () => {
        const { peer, host, reportsOf } = await hookScene();
        assert.equal((await peer.call(`fail.hook.${name}`)).error, "failed");
        await host.logged({ event: "hook_failed", function: `fail.hook.${name}` });
        if (name !== "throws") return;
        await until("the outer hook's report", () => reportsOf("fail.hook.throws").length === 1);
        assert.deepEqual(reportsOf("leak"), []);
      },
    ]),
  ),

  "onFailure gets the one message of a batch that failed": async () => {
    const { peer, reportsOf } = await hookScene();
    const replies = await times(3, (n) => peer.call("fail.batch", n === 1 ? "bad" : "good"));
    assert.deepEqual(replies.map(({ error }) => error), [undefined, "failed", undefined]);
    await until("the report", () => reportsOf("fail.batch").length > 0);
    assert.deepEqual(reportsOf("fail.batch").map(({ input }) => input), ["bad"]);
  },

  "a handler is chosen by the pattern, the type, __TypeId__ or the routing key": async () => {
    const { peer } = await hookScene();
    const spring = { headers: { __TypeId__: "com.shop.Paid" } };
    const typed = async (properties) => (await peer.call("types", "", properties)).text;
    assert.equal(await typed({ type: "paid", ...spring }), "paid");
    assert.equal(await typed(spring), "spring");
    assert.equal(await typed(), "paid by key");
    for (const type of ["unknown", "toString", "__proto__"]) {
      assert.equal((await peer.call("types", "", { type })).error, "bad_input");
    }
    const nest = async (pattern) =>
      (await peer.call("nest", { pattern, data: 1, id: "1" }, { type: "sum" })).json.response;
    assert.deepEqual([await nest("sum"), await nest({ b: 2, a: 1 }), await nest("other")], [
      ...["sum", "object", "rest"],
    ]);
  },

  "middleware that does not await next hides neither the result nor a failure": async () => {
    const { peer } = await hookScene();
    assert.equal((await peer.call("careless", "fine")).text, "fine");
    assert.equal((await peer.call("careless", "throw")).error, "failed");
  },

  "in a batch, each message's middleware can refuse it, catch its failure or run it again":
    async () => {
      const { peer } = await hookScene();
      const pair = async (...inputs) =>
        (await Promise.all(inputs.map((input) => peer.call("wrapped", input))))
          .map(({ text }) => text);
      assert.deepEqual(await pair("denied", "a"), ["no", "a of 1"]);
      assert.deepEqual(await pair("twice", "a"), ["twice of 1", "a of 2"]);
      assert.deepEqual(await pair("bad", "a"), ["caught", "a of 1"]);
    },

  "onStop runs at idle, innermost first, and not in the worker that reads config": async () => {
    const { peer, host } = await hookScene();
    await peer.call("stop.idle");
    await host.logged({ function: "stop.idle", message: "shared stop" });
    const said = host.find({ function: "stop.idle", message: /^(own|shared) stop/ });
    assert.deepEqual(said.map(({ message }) => message), ["own stop 1", "shared stop"]);
  },

  "an onStop that throws is logged, and the next one runs": async () => {
    const { peer, host } = await hookScene();
    await peer.call("stop.throws");
    await host.logged({ function: "stop.throws", event: "hook_failed", message: /own/ });
    await host.logged({ function: "stop.throws", message: "shared stop" });
  },

  "an onStop that hangs is ended, and holds up no new call": async () => {
    const { peer, host } = await hookScene();
    const pid = Number((await peer.call("stop.hangs")).text);
    await until("another worker", async () => {
      await new Promise((resolve) => setTimeout(resolve, 200));
      return Number((await peer.call("stop.hangs")).text) !== pid;
    });
    await host.logged({ function: "stop.hangs", message: /onStop did not finish within 5s/ });
    await until("it to end", () => !host.workers().includes(pid));
  },

  "onStop runs at a swap, and a shutdown waits for onFailure and then onStop": async () => {
    const version = (n) =>
      source(
        `async (input) => {
          if (input !== "fail") return ${n};
          console.log("failing");
          await sleep(500);
          Deno.exit(1);
        }`,
        ONCE,
        `${REPORT} export const onStop = () => sleep(200).then(() => console.log("stop ${n}"));`,
      );
    await using fixture = await scene({ "functions/f.js": version(1) });
    const { peer, host, project } = fixture;
    await peer.channel.assertQueue("reports");
    await peer.call("f");
    project.write("functions/f.js", version(2));
    await host.logged({ message: "stop 1" });
    await peer.send("f", "fail");
    await host.logged({ message: "failing" });
    assert.equal((await host.stop()).code, 0);
    assert.deepEqual([await peer.depth("f"), await peer.depth("f.dead")], [0, 1]);
    assert.equal((await peer.take("reports")).json.code, "crashed");
    assert.equal(host.find({ message: "stop 2" }).length, 1);
  },
});
