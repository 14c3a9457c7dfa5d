// Each scenario runs on a real host and on `testHost`, and must give the same result on both.

import assert from "node:assert/strict";
import { connect } from "warren/client";
import { run, testHost } from "warren/testing";
import { checkoutImports } from "../support/checkout_imports.js";
import { concurrentTests } from "../support/concurrent_tests.js";
import { postgres } from "../support/postgres.js";
import { scene } from "../support/scene.js";
import { shared } from "../support/shared.js";
import { until } from "../support/wait.js";

/** `config` is source text, since it may hold functions. */
const file = (config, handler, top = "") =>
  `import { PermanentError, reply } from "warren"; ${top}
   export const config = ${config};
   export default ${handler};`;

const tell = (queue, what) => `(input, ctx) => ctx.publish("${queue}", ${what})`;
const QUICK = "retry: { attempts: 3, delay: 10, factor: 1 }";
const codeOf = (promise) => promise.then(() => "no error", ({ code }) => code);

/**
 * `act` gets `host`, with the client's methods and `fetch`. `host.events(queue, count)` gives the
 * values that have reached an outside queue, and `host.dead(name)` a function's first dead letter.
 */
const SCENARIOS = {
  "a nested call, by the callee's name and not its queue": {
    files: {
      outer: file("{}", `async (n, { call }) => await call("inner", n) + 1`),
      inner: file(`{ queue: "inner_queue" }`, "(n) => n * 2"),
    },
    act: (host) => host.call("outer", 20),
    expected: 41,
  },
  "the codes of failures": {
    files: {
      throws: file("{}", `() => { throw new Error("no"); }`),
      refuses: file("{}", `() => { throw new PermanentError("no", { code: "mine" }); }`),
      lossy: file("{}", "() => new Map()"),
      small: file(`{ maxBody: "1KB" }`, "() => 1"),
      slow: file(
        "{ timeout: 50 }",
        `(_, { signal }) => new Promise((end) => signal.onabort = end)`,
      ),
      circle: file("{}", `(_, { call }) => call("circle").catch(({ code }) => code)`),
    },
    act: (host) =>
      Promise.all([
        ...["throws", "refuses", "lossy", "slow", "nowhere"].map((name) => codeOf(host.call(name))),
        codeOf(host.call("small", "x".repeat(2000))),
        host.call("circle"),
      ]),
    expected: ["failed", "mine", "bad_output", "timeout", "unroutable", "too_large", "cycle"],
  },
  "retries, then onFailure, then a dead letter": {
    files: {
      doomed: file(
        `{ ${QUICK} }`,
        `async (_, { send, publish, attempt }) => {
          publish("out.doomed", "dropped");
          await send("out.doomed", attempt);
          throw new Error("down");
        }`,
        `export const onFailure = (error, input, ctx) => ctx.publish("out.doomed", [error.message, input]);`,
      ),
    },
    async act(host) {
      await host.send("doomed", { id: 1 });
      return [await host.events("out.doomed", 4), await host.dead("doomed")];
    },
    expected: [[1, 2, 3, ["down", { id: 1 }]], { value: { id: 1 }, code: "failed", attempts: 3 }],
  },
  "exchanges of every type": {
    files: Object.fromEntries(
      Object.entries({
        topic: `{ exchange: "t", routingKey: "a.*.#" }`,
        direct: `{ exchange: { name: "d", type: "direct" }, routingKey: "a.b" }`,
        untyped: `{ exchange: "d", routingKey: "a.*" }`,
        fanout: `{ exchange: { name: "f", type: "fanout" } }`,
        all: `{ exchange: { name: "h", type: "headers" }, match: { all: { x: 1, y: "b" } } }`,
        any: `{ exchange: { name: "h", type: "headers" }, match: { any: { x: 1, y: "b" } } }`,
        broadcast: `{ exchange: "t", routingKey: "a", broadcast: true }`,
      }).map(([name, config]) => [
        `bound/${name}`,
        file(config, tell("out.bound", `"${name} " + input`)),
      ]),
    ),
    async act(host) {
      const routes = [["t", "a"], ["t", "a.b"], ["d", "a.c"], ["d", "a.b"], ["f", "z"]];
      for (const [exchange, routingKey] of routes) {
        await host.send({ exchange, routingKey }, routingKey);
      }
      await host.send({ exchange: "h" }, "one", { headers: { x: 1 } });
      await host.send({ exchange: "h" }, "both", { headers: { x: 1, y: "b" } });
      return (await host.events("out.bound", 7)).sort();
    },
    expected: [
      ...["all both", "any both", "any one", "broadcast a"],
      ...["direct a.b", "fanout z", "topic a.b"],
    ],
  },
  "a delayed message comes after a later one": {
    files: {
      later: file(
        "{}",
        `(_, { publish }) => {
          publish("out.later", "delayed", { delay: 200 });
          publish("out.later", "at once");
        }`,
      ),
    },
    act: (host) => host.send("later").then(() => host.events("out.later", 2)),
    expected: ["at once", "delayed"],
  },
  "idempotency": {
    files: { once: file("{ idempotency: true }", "() => crypto.randomUUID()") },
    async act(host) {
      const call = (input, messageId) => host.call("once", input, { messageId });
      const first = await call(1, "a");
      return [
        await call(1, "a") === first,
        await call(1, "b") === first,
        await codeOf(call(2, "a")),
      ];
    },
    expected: [true, false, "bad_input"],
  },
  "a batch": {
    files: {
      batch: file(
        `{ batch: { size: 3, wait: "10s" } }`,
        `(all) => all.map((n) => n ? n * all.length : new PermanentError("zero"))`,
      ),
    },
    act: (host) =>
      Promise.all([1, 0, 2].map((n) => host.call("batch", n).catch(({ code }) => code))),
    expected: [3, "failed", 6],
  },
  "orderBy holds a key's later messages through a retry": {
    files: {
      ordered: file(
        `{ orderBy: () => "key", ${QUICK} }`,
        `(n, { publish, attempt }) => {
          if (n === 1 && attempt < 3) throw new Error("not yet");
          publish("out.ordered", n);
        }`,
      ),
    },
    async act(host) {
      for (const n of [1, 2, 3]) await host.send("ordered", n);
      return await host.events("out.ordered", 3);
    },
    expected: [1, 2, 3],
  },
  "a breaker spends no attempt": {
    files: {
      guarded: file(
        `{ breaker: { after: 1, wait: "100ms" }, ${QUICK} }`,
        `async (_, { send, attempt }) => {
          await send("out.guarded", attempt);
          if (++tries % 4) throw new Error("down");
        }`,
        "let tries = 0;",
      ),
    },
    act: (host) => host.send("guarded").then(() => host.events("out.guarded", 4)),
    expected: [1, 1, 1, 1],
  },
  "a rate limit": {
    files: { limited: file(`{ rateLimit: { limit: 1, per: "1h" } }`, "() => 1") },
    act: async (host) => [await host.call("limited"), await codeOf(host.call("limited"))],
    expected: [1, "expired"],
  },
  "an envelope, with an object of handlers": {
    files: { nest: file(`{ envelope: "nestjs" }`, "{ sum: ([a, b]) => a + b }") },
    act: async (host) => [
      await host.call("nest", { pattern: "sum", data: [1, 2], id: "7" }),
      await codeOf(host.call("nest", { pattern: "other", data: 1, id: "8" })),
    ],
    expected: [{ id: "7", response: 3, isDisposed: true }, "bad_input"],
  },
  "a Celery task is retried, though it has a caller": {
    files: {
      celery: file(
        `{ envelope: "celery" }`,
        `({ args: [a, b] }, { attempt }) => {
          if (attempt === 1) throw new RetryError("not yet", { after: 10 });
          return a + b;
        }`,
        `import { RetryError } from "warren";`,
      ),
    },
    async act(host) {
      const headers = { task: "tasks.add", id: "7" };
      const { status, result } = await host.call("celery", [[2, 3], {}, {}], { headers });
      return [status, result];
    },
    expected: ["SUCCESS", 5],
  },
  "concurrency": {
    files: {
      narrow: file(
        "{ concurrency: 1 }",
        `async () => {
          const seen = ++running;
          await new Promise((resolve) => setTimeout(resolve, 10));
          return running--, seen;
        }`,
        "let running = 0;",
      ),
    },
    act: (host) => Promise.all([1, 2, 3].map(() => host.call("narrow"))),
    expected: [1, 1, 1],
  },
  "a stream through another function, which then fails": {
    files: {
      count: file("{}", "async function* (to) { for (let n = 1; n <= to; n++) yield n; }"),
      relay: file(
        "{}",
        `async function* (to, { stream }) {
          yield* stream("count", to);
          throw new PermanentError("late", { code: "late" });
        }`,
      ),
    },
    async act(host) {
      const values = [];
      const read = async () => {
        for await (const value of host.stream("relay", 300)) values.push(value);
      };
      return [await codeOf(read()), values.length, values.at(-1), await host.call("count", 2)];
    },
    expected: ["late", 300, 300, [1, 2]],
  },
  "HTTP routes behind a shared middleware": {
    files: {
      "api/_warren": `import { PermanentError } from "warren";
        export const middleware = (_, ctx, next) => {
          ctx.state.user = ctx.http?.headers.authorization;
          if (!ctx.state.user) throw new PermanentError("Who?", { status: 401 });
          return next();
        };`,
      "api/item": file(
        `{ http: "POST /items/:id" }`,
        "(body, { http, state }) => reply({ ...http.params, ...state, body }, { status: 201 })",
      ),
      "api/feed": file(
        `{ http: "GET /feed" }`,
        "async function* () { yield { n: 1 }; yield { n: 2 }; }",
      ),
    },
    async act(host) {
      const headers = { "authorization": "ada", "content-type": "application/json" };
      const made = await host.fetch("/items/7", { method: "POST", headers, body: "[1]" });
      const refused = [
        await host.fetch("/items/7", { method: "POST" }),
        await host.fetch("/items/7"),
      ];
      await Promise.all(refused.map((response) => response.text()));
      const feed = await (await host.fetch("/feed", { headers })).text();
      return [made.status, await made.json(), ...refused.map(({ status }) => status), feed];
    },
    expected: [201, { id: "7", user: "ada", body: [1] }, 401, 405, '{"n":1}\n{"n":2}\n'],
  },
  "a transaction on the function's own pool": {
    files: (database) => ({
      book: file(
        "{ transaction: pool }",
        `async ({ id, fails }, { tx }) => {
          await tx.query("INSERT INTO bookings VALUES ($1)", [id]);
          if (fails) throw new Error("no");
          return (await tx.query("SELECT FROM bookings WHERE id = $1", [id])).rowCount;
        }`,
        `import pg from "pg";
         export const pool = new pg.Pool({ connectionString: "${database.url}" });`,
      ),
    }),
    async act(host) {
      const id = crypto.randomUUID();
      const book = (key, fails) => host.call("book", { id, fails }, { messageId: id + key });
      return [await book("a"), await book("a"), await codeOf(book("b", true)), await book("c")];
    },
    expected: [1, 1, "failed", 2],
  },
  "a workflow with an early event, a retried step, a sleep and an invoke": {
    files: {
      flow: file(
        "{ workflow: { id: (id) => id } }",
        `async (_, { step, sleep, waitFor, invoke }) => [
          await step("flaky", ({ attempt }) => {
            if (attempt < 2) throw new Error("not yet");
            return attempt;
          }, { retry: { delay: 10 } }),
          await sleep("rest", 100) ?? "slept",
          await waitFor("go"),
          await waitFor("never", { timeout: 100 }) ?? "timed out",
          await invoke("double", "inner", 4),
          await invoke("missing", "nowhere").catch(({ code }) => code),
        ]`,
      ),
    },
    act: (host) => host.notify("flow", "a", "go", 7).then(() => host.call("flow", "a")),
    expected: [2, "slept", { value: 7 }, "timed out", 8, "unroutable"],
  },
  "a failed workflow undoes its steps, last first": {
    files: {
      saga: file(
        "{ workflow: true }",
        `async (_, { step }) => {
          for (const name of ["a", "b"]) {
            await step(name, () => name, { undo: (done, { publish }) => publish("out.saga", done) });
          }
          throw new PermanentError("no", { code: "unpaid" });
        }`,
      ),
    },
    act: async (host) => [await codeOf(host.call("saga")), await host.events("out.saga", 2)],
    expected: ["unpaid", ["b", "a"]],
  },
};

const both = shared(async (use) => {
  const database = await use(await postgres()).database();
  await database.query("CREATE TABLE bookings (id text)");
  const files = Object.values(SCENARIOS)
    .flatMap(({ files }) => Object.entries(files instanceof Function ? files(database) : files))
    .map(([name, text]) => [`functions/${name}.js`, text]);
  const { host, peer, project, vhost } = use(
    await scene({
      ...checkoutImports(),
      ...Object.fromEntries(files),
      // One group spares the machine a worker for each function.
      "functions/_warren.js": `export const config = { group: "all" };`,
    }),
  );
  const book = await import(project.path("functions/book.js"));
  use({ [Symbol.asyncDispose]: () => book.pool.end() });
  const outside = {};
  for (const queue of new Set(files.flatMap(([, text]) => text.match(/out\.\w+/g) ?? []))) {
    outside[queue] = await peer.collect(queue);
  }
  const { origin } = await host.logged({ event: "gateway" });
  const valueOf = (one) => one.properties.contentType === "application/json" ? one.json : one.text;
  const real = {
    ...use(await connect(vhost.url)),
    fetch: (path, init) => fetch(origin + path, init),
    async events(queue, count) {
      await until(`${count} messages in ${queue}`, () => outside[queue].length >= count);
      return outside[queue].map(valueOf);
    },
    async dead(name) {
      const letter = await peer.take(`${name}.dead`);
      const attempts = Number(letter.headers["warren-attempts"]);
      return { value: letter.json, code: letter.error, attempts };
    },
  };
  return { real, folder: project.path("functions"), book };
});

async function onTestHost(folder, act) {
  await using host = await testHost(folder);
  return await act({
    ...host,
    async events(queue) {
      await host.advance("1m");
      return host.published.filter(({ target }) => target === queue).map(({ value }) => value);
    },
    dead(name) {
      const { value, error, attempts } = host.deadLetters.find((one) => one.function === name);
      return { value, code: error.code, attempts };
    },
  });
}

concurrentTests(Object.fromEntries(
  Object.entries(SCENARIOS).map(([name, { act, expected }]) => [
    `testHost agrees with a real host: ${name}`,
    async () => {
      const { real, folder } = await both();
      const [onReal, onTest] = await Promise.all([act(real), onTestHost(folder, act)]);
      assert.deepEqual({ onReal, onTest }, { onReal: expected, onTest: expected });
    },
  ]),
));

Deno.test("run commits a transaction once, and rolls a failed one back", async () => {
  const { book } = await both();
  const id = crypto.randomUUID();
  const results = [];
  for (const [key, fails] of [["a"], ["a"], ["b", true], ["c"]]) {
    const { result, error } = await run(book, { id, fails }, { messageId: id + key, shared: [] });
    results.push(result ?? error.code);
  }
  assert.deepEqual(results, [1, 1, "failed", 2]);
});
