import assert from "node:assert/strict";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { postgres } from "../../support/postgres.js";
import { commandOf } from "../../support/processes.js";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const grouped = (group, more = {}) =>
  `export const config = ${JSON.stringify({ group, ...more })};`;

/** What `bad` does to the worker that it shares with `good`, and how its call fails. */
const POISONS = {
  exit: ["Deno.exit(1)", "crashed"],
  loop: ["for (;;);", "timeout"],
  heap: ["for (const a = [];;) a.push({ a: [a.length] })", "out_of_memory"],
  rejection: [`Promise.reject(new Error("stray")); await sleep(100)`, "crashed"],
  timer: [`setTimeout(() => { throw new Error("stray"); }); await sleep(60_000)`, "crashed"],
  // These two strike after its call has ended, while a neighbour has the only call.
  lateExit: ["setTimeout(() => Deno.exit(1), 20)", undefined],
  lateLoop: ["setTimeout(() => { for (;;); }, 20)", undefined],
};

const poisonFiles = Object.entries(POISONS).flatMap(([name, [poison]]) => [
  [`functions/${name}/_warren.js`, grouped(name, { memory: "96MB" })],
  [
    `functions/${name}/bad.js`,
    source(`async () => { globalThis.struck = true; ${poison}; }`, {
      timeout: name === "loop" ? "1s" : "30s",
    }),
  ],
  [
    `functions/${name}/good.js`,
    source(
      `async (_, { attempt }) => {
        console.log("waiting");
        while (globalThis.isBeside && !globalThis.struck) await sleep(10);
        await sleep(300);
        return attempt;
      }`,
      { timeout: name === "lateLoop" ? "3s" : "10m" },
    ),
  ],
]).map((
  [path, text],
) => [path, path.endsWith("bad.js") ? `globalThis.isBeside = 1; ${text}` : text]);

const poisonScene = shared(async (use) => use(await scene(Object.fromEntries(poisonFiles))));

for (const [name, [, code]] of Object.entries(POISONS)) {
  Deno.test(`a member's misbehaviour (${name}) costs its neighbour no attempt`, async () => {
    const { peer, host } = await poisonScene();
    const count = code ? 3 : 1;
    const good = times(count, () => peer.call(`${name}.good`));
    await host.logged({ function: `${name}.good`, message: "waiting" }, count);
    assert.equal((await peer.call(`${name}.bad`)).error, code);
    assert.deepEqual((await good).map(({ text }) => text), Array(count).fill("1"));
  });
}

const COUNTER = `import { state } from "./_state.js";`;
const counting = (label, config = {}, top = "") =>
  source(`() => ({ label: "${label}", pid: Deno.pid, ...state })`, config, COUNTER + top);
const state = (version) => `export const state = { version: ${version} };`;

const groupScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/own/_warren.js": `${grouped("own")}
        export const onStop = () => console.log("own: shared stop");`,
      "functions/own/a.js": source(
        `async (_, ctx) => { console.log("from a"); return [Deno.pid, await ctx.call("own.b")]; }`,
        { idle: 100 },
        `export const onStop = () => console.log("own: a stops"); console.log("a loads");`,
      ),
      "functions/own/b.js": source("(_, { log }) => (log.info('from b'), Deno.pid)", { idle: 100 }),
      "functions/limits/_warren.js": grouped("limits"),
      "functions/limits/one.js": source(
        `async () => { most = Math.max(most, ++now); await sleep(20); now--; return most; }`,
        { concurrency: 1 },
        "let now = 0, most = 0;",
      ),
      "functions/limits/quick.js": source(
        `(_, { signal }) => new Promise((resolve) => signal.onabort = resolve)`,
        { timeout: 100, idle: 0 },
      ),
      "functions/limits/slow.js": source("() => sleep(400).then(() => Deno.pid)"),
      "functions/limits/secret.js": source(
        `(_, { http: { headers } }) => {
          console.log("console " + headers.authorization);
          Deno.stdout.writeSync(new TextEncoder().encode("raw " + headers.authorization + "\\n"));
        }`,
        { http: "GET /secret" },
      ),
      "functions/turns/_warren.js": grouped("turns", { memory: "96MB" }),
      "functions/turns/short.js": source(
        `async (_, { attempt }) => { console.log("short"); await sleep(200); return attempt; }`,
        { timeout: "1s" },
      ),
      "functions/turns/long.js": source("(_, { attempt }) => (spin(2500), attempt)"),
      "functions/bytes/_warren.js": grouped("bytes", { memory: "128MB" }),
      "functions/bytes/outer.js": source(`(body, ctx) => ctx.call("bytes.inner", body)`),
      "functions/bytes/inner.js": source("(body) => body.length"),
      "functions/join/_warren.js": grouped("join"),
      "functions/join/_state.js": state(1),
      "functions/join/a.js": counting("a"),
      "functions/split/_warren.js": grouped("split"),
      "functions/split/_state.js": `${state(1)} export const old = 1;`,
      "functions/split/a.js": counting("a"),
      "functions/split/b.js": counting("b", { idle: 0 }, `import { old } from "./_state.js";`),
      "functions/down/_warren.js": grouped("down", { idle: 500 }),
      "functions/down/_state.js": `${state(1)} export const isDown = () =>
        [...Deno.readDirSync("functions/down")].some(({ name }) => name === "_down");`,
      "functions/down/a.js": counting(
        "a",
        {},
        `import { isDown } from "./_state.js"; if (isDown()) Deno.exit(3);`,
      ),
      "functions/down/b.js": counting(
        "b",
        {},
        `import { isDown } from "./_state.js"; if (isDown()) throw new Error("no database");`,
      ),
      "functions/down/c.js": counting("c"),
      "functions/terms/_warren.js": grouped("terms"),
      "functions/terms/_state.js": state(1),
      "functions/terms/a.js": counting("a"),
      "functions/terms/b.js": counting("b"),
    }),
  );
  const ask = async (name) => (await fixture.peer.call(name)).json;
  const together = (...names) =>
    until(`${names} to share a worker`, async () => {
      return new Set((await Promise.all(names.map(ask))).map(({ pid }) => pid)).size === 1;
    });
  return { ...fixture, ask, together };
});

concurrentTests({
  "members share a worker, log under their own names, and a shared onStop runs once": async () => {
    const { host, ask } = await groupScene();
    const [pid, callee] = await ask("own.a");
    assert.equal(callee, pid);
    await until("the worker to end", () => !host.workers().includes(pid));
    await host.logged({ group: "own", message: "own: shared stop" });
    const said = (message) => host.find({ message }).map((one) => [one.function, one.message]);
    assert.deepEqual(said(/^from [ab]/), [["own.a", "from a"], ["own.b", "from b"]]);
    assert.deepEqual(said(/^own: /), [["own.a", "own: a stops"], [undefined, "own: shared stop"]]);
    assert.ok(said("a loads").every(([name]) => name === "own.a"));
  },

  "concurrency, timeout, idle and masking stay each member's own": async () => {
    const { host, peer, ask } = await groupScene();
    const [most, quick, pid] = await Promise.all([
      times(5, () => ask("limits.one")),
      peer.call("limits.quick"),
      ask("limits.slow"),
    ]);
    assert.deepEqual([most, quick.error], [[1, 1, 1, 1, 1], "timeout"]);
    const { origin } = await host.logged({ event: "gateway" });
    await (await fetch(`${origin}/secret`, { headers: { authorization: "Bearer hunter22" } }))
      .text();
    await host.logged({ function: "limits.secret", message: "console ***" });
    await host.logged({ group: "limits", message: "raw ***" });
    assert.ok(host.workers().includes(pid));
  },

  "a member that holds the thread past a neighbour's timeout fails neither": async () => {
    const { host, ask } = await groupScene();
    const short = ask("turns.short");
    await host.logged({ message: "short" });
    assert.deepEqual(await Promise.all([short, ask("turns.long")]), [1, 1]);
  },

  "a call whose body fills the worker can still call a neighbour": async () => {
    const { peer } = await groupScene();
    const body = new Uint8Array(12 * 2 ** 20);
    assert.equal((await peer.call("bytes.outer", body)).text, `${body.length}`);
  },

  "a member that joins or leaves swaps the group": async () => {
    const { host, project, ask, together } = await groupScene();
    await ask("join.a");
    project.write("functions/join/b.js", counting("b"));
    await host.logged({ function: "join.b", event: "serving" });
    await together("join.a", "join.b");
    project.write("functions/join/b.js", counting("b", {}).replace("{};", "{ group: undefined };"));
    await until("a worker each", () => {
      const names = host.workers().map((pid) => commandOf(pid).match(/ join\.\w/g)?.join(""));
      return names.filter(Boolean).sort().join() === " join.a, join.b";
    });
  },

  "a member that a helper's edit breaks keeps the old helper, and rejoins once mended":
    async () => {
      const { host, project, ask, together } = await groupScene();
      await together("split.a", "split.b");
      project.write("functions/split/_state.js", state(2));
      await host.logged({ function: "split.b", event: "load_failed" });
      await host.logged({ function: "split.a", event: "reloaded" });
      const { pid } = await ask("split.a");
      await until("the old worker to be idle", () => {
        return !host.workers().some((pid) => commandOf(pid).includes("split.b"));
      });
      assert.deepEqual([(await ask("split.b")).version, (await ask("split.a")).version], [1, 2]);
      assert.ok(host.workers().includes(pid));
      project.write("functions/split/b.js", counting("b"));
      await together("split.a", "split.b");
      assert.equal((await ask("split.b")).version, 2);
    },

  "members that cannot load wait in their queues, while the rest of the group serves": async () => {
    const { host, project, ask, together } = await groupScene();
    project.write("functions/down/_down", "");
    const waiting = Promise.all([ask("down.a"), ask("down.b")]);
    assert.equal((await ask("down.c")).label, "c");
    await host.logged({ function: "down.a", event: "down", cause: /exited with code 3/ });
    await host.logged({ function: "down.b", event: "down", cause: /no database/ });
    project.remove("functions/down/_down");
    assert.deepEqual((await waiting).map(({ label }) => label), ["a", "b"]);
    await together("down.a", "down.b", "down.c");
    assert.deepEqual(host.find({ function: "down.c", event: "down" }), []);
  },

  "a member's new memory is refused until the others have it too": async () => {
    const { host, project, ask, together } = await groupScene();
    project.write("functions/terms/a.js", counting("a2", { memory: "128MB" }));
    await host.logged({ function: "terms.a", cause: /terms\/b\.js.*memory \(128MB, not 256MB\)/ });
    assert.equal((await ask("terms.a")).label, "a");
    project.write("functions/terms/b.js", counting("b2", { memory: "128MB" }));
    await until("the new version", async () => (await ask("terms.a")).label === "a2");
    await together("terms.a", "terms.b");
  },

  "warren check names the members whose permissions differ from most": async () => {
    const permissions = {
      "*": { net: ["a:1", "b:1"] },
      b: { net: ["b:1", "a:1"] },
      net: { net: true },
      env: { env: ["SHOP_KEY"] },
    };
    await using files = await project({
      "deno.json": { warren: { permissions } },
      "functions/_warren.js": grouped("shop"),
      "outside.js": "export default 1;",
      "functions/a.js": source("() => 1", {}, `import "../outside.js";`),
      ...Object.fromEntries(
        ["b", "net", "env"].map((n) => [`functions/${n}.js`, source("() => 1")]),
      ),
    });
    const { stdout, stderr } = await files.run(["check"], { env: { SHOP_KEY: "1" } });
    assert.equal(stdout, "4 functions, 2 problems\n");
    assert.match(stderr, /^functions\/env\.js: config\.group "shop" .* the permission "env"\./m);
    assert.match(stderr, /^functions\/net\.js: config\.group "shop" .* the permission "net"\./m);
  },
});

Deno.test("a group starts from memory while deno.json and its members' files are broken", async () => {
  const member = (name) =>
    `import word from "${name}"; export default (): unknown => [word, Deno.pid];`;
  await using fixture = await scene({
    "deno.json": { imports: { one: "./lib/one.js", two: "./lib/two.js" } },
    "lib/one.js": `export default "one";`,
    "lib/two.js": `export default "two";`,
    "functions/_warren.ts": grouped("shop"),
    "functions/a.ts": member("one"),
    "functions/b.ts": member("two"),
  });
  const { host, peer, project } = fixture;
  project.write("deno.json", "{ broken");
  await host.logged({ event: "load_failed" });
  for (const file of ["lib/one.js", "functions/b.ts", "functions/_warren.ts"]) {
    project.write(file, "broken (");
  }
  const [a, b] = [(await peer.call("a")).json, (await peer.call("b")).json];
  assert.deepEqual([a[0], b[0], a[1]], ["one", "two", b[1]]);
});

Deno.test("20 functions share one pg.Pool for each worker, and swap together under load", async () => {
  await using database = await postgres();
  const helper = (version) =>
    `import pg from "pg";
    export const pool = new pg.Pool({ connectionString: "${database.url}" });
    export const version = ${version};`;
  const member = source(
    `async () => {
      const { rows } = await pool.query("SELECT pg_backend_pid() AS backend, pg_sleep(0.02)");
      return { backend: rows[0].backend, pid: Deno.pid, version };
    }`,
    {},
    `import { pool, version } from "./_db.js";`,
  );
  await using fixture = await scene({
    ...checkoutImports(),
    "functions/_db.js": helper(1),
    "functions/_warren.js": `import { pool, version } from "./_db.js"; ${grouped("shop")}
      export const onStop = () => pool.end().then(() => console.log("closed " + version));`,
    ...Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`functions/f${n}.js`, member])),
  });
  const { peer, host, project } = fixture;
  const ask = async (n) => {
    const { error, json, text } = await peer.call(`f${n % 20}`);
    assert.equal(error, undefined, text);
    return json;
  };
  const cores = navigator.hardwareConcurrency;
  const burst = await times(200, ask);
  assert.ok(new Set(burst.map(({ backend }) => backend)).size <= 10 * cores);

  project.write("functions/_db.js", helper(2));
  const pids = new Set();
  await times(20, async (n) => {
    while (true) {
      const { pid, version } = await ask(n);
      pids.add(pid);
      if (version === 2) return;
    }
  });
  assert.ok(pids.size <= 2 * cores + 1, `${pids.size} workers`);
  await host.logged({ message: "closed 1" });
  assert.equal((await host.stop()).code, 0);
  const closed = host.find({ message: /^closed/ });
  assert.ok(closed.length <= 2 * cores + 1 && closed.at(-1).message === "closed 2");
  assert.deepEqual(host.find({ level: /warn|error/ }), []);
});
