import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";

/** Runs the code that it is sent. `raw` writes a line as pino does, straight to the descriptor. */
const LOGS = source(
  `async (code, { log, http }) => void await eval(code)`,
  { http: "POST /logs", body: "text" },
  `import { writeSync } from "node:fs";
  const raw = (value) => writeSync(1, JSON.stringify(value) + "\\n");`,
);

const logScene = shared(async (use) => {
  const fixture = use(await scene({ "functions/logs.js": LOGS }));
  const recordOf = async (message, code) => {
    assert.equal((await fixture.peer.call("logs", code)).error, undefined);
    return await fixture.host.logged({ function: "logs", message });
  };
  return { ...fixture, recordOf };
});

concurrentTests({
  "in a function's log, fields are nested JSON": async () => {
    const { recordOf } = await logScene();
    const { order } = await recordOf(
      "nested",
      `log.info("nested", { order: { id: 7, at: new Date(0), items: [new class { n = 1n }] } })`,
    );
    assert.deepEqual(order, { id: 7, at: "1970-01-01T00:00:00.000Z", items: [{ n: "1" }] });
  },
  "in a function's log, what JSON cannot carry is described, and fails nothing": async () => {
    const { recordOf } = await logScene();
    const { odd } = await recordOf(
      "odd",
      `const odd = { map: new Map([[1, 2]]), error: new Error("no"), long: Array(150).fill(0) };
        log.info("odd", { odd: Object.assign(odd, { odd, bad: { get getter() { throw 1; } } }) })`,
    );
    assert.match(odd.error, /^Error: no\n +at /);
    assert.deepEqual(
      [odd.map, odd.odd, odd.bad.getter, odd.long.at(-1)],
      ["Map(1) { 1 => 2 }", "[Circular]", "[Unreadable]", "[50 more]"],
    );
  },
  "in a function's log, a logging library's line has its own level": async () => {
    const { recordOf } = await logScene();
    const pino = await recordOf("pino", `raw({ level: 50, time: 1, a: { b: 1 }, msg: "pino" })`);
    assert.deepEqual([pino.level, pino.a, pino.msg], ["error", { b: 1 }, undefined]);
    assert.match(pino.time, /^\d{4}-/);
    const other = await recordOf(
      "other",
      `console.error('{"level":"INFO","message":"other","function":"x","id":9007199254740993}')`,
    );
    assert.deepEqual([other.level, other.id, other.attempt], ["info", "9007199254740993", 1]);
  },
  "in a function's log, a late line names its call, within a storage or a span of the function's own":
    async () => {
      const { peer, host } = await logScene();
      const code = (id) =>
        `import("node:async_hooks").then(({ AsyncLocalStorage }) => {
          const [storage, spans] = [new AsyncLocalStorage(), Deno.telemetry.contextManager];
          const late = () => console.log("late", storage.getStore(), spans.active().getValue("key"));
          storage.run("${id}", () =>
            spans.with(spans.active().setValue("key", "span"), () => void setTimeout(late, 50)));
        })`;
      await Promise.all(["a", "b"].map(async (id) => {
        await peer.call("logs", code(id), { messageId: id });
        assert.equal((await host.logged({ message: `late ${id} span` })).messageId, id);
      }));
    },
  "in a function's log, JSON with no level stays text": async () => {
    const { recordOf } = await logScene();
    await recordOf('{"level":3}', "raw({ level: 3 })");
  },
  "in a function's log, credentials are masked at any depth": async () => {
    const { host } = await logScene();
    const { origin } = await host.logged({ event: "gateway" });
    const body = `const { authorization, "x-pin-token": pin } = http.headers;
        const deep = { list: [{ authorization, [authorization]: +pin }], url: "pg://u:SECRET@db" };
        log.info("own", { deep });
        raw({ level: 30, msg: "raw", deep });
        console.log(JSON.stringify({ level: "info", msg: "console", deep }));
        console.log("text", JSON.stringify(authorization));`;
    const headers = { "authorization": "Bearer SECRET\\escaped", "x-pin-token": "98765432" };
    await (await fetch(`${origin}/logs`, { method: "POST", headers, body })).text();
    await host.logged({ message: 'text "***"' });
    for (const message of ["own", "raw", "console"]) {
      assert.deepEqual((await host.logged({ message })).deep, {
        list: [{ "authorization": "***", "***": "***" }],
        url: "pg://u:***@db",
      });
    }
  },
});
