import assert from "node:assert/strict";
import { CallError, PermanentError, reply, RetryError } from "warren";
import { run, runBatch } from "warren/testing";
import { z } from "zod";
import { project } from "../support/project.js";

const file = (handler, config) => ({ default: handler, config });

Deno.test("run decodes, validates and encodes as the host does", async () => {
  const echo = file((input) => input);
  assert.deepEqual((await run(echo, { at: new Date(0) })).result, { at: new Date(0).toJSON() });
  const broken = await run(echo, new Uint8Array([123]), { contentType: "application/json" });
  assert.equal(broken.error.code, "bad_input");
  assert.equal((await run(file(() => new Map()))).error.code, "bad_output");
  assert.equal(
    (await run(file(() => 1, { maxBody: "1KB" }), "x".repeat(2000))).error.code,
    "too_large",
  );
  const { error } = await run(file(() => 1, { input: z.object({ a: z.string() }) }), {});
  assert.deepEqual([error.code, error.permanent, error.issues[0].path], ["bad_input", true, ["a"]]);
  const latin = new Uint8Array([0xe9]);
  assert.deepEqual(
    (await run(file(() => reply(latin, { contentType: "text/csv" })))).result,
    latin,
  );
  await assert.rejects(run(file(() => 1, { timout: 1 })), /Did you mean "timeout"/);
});

Deno.test("run shows the reply, the log and what was published", async () => {
  const publisher = file((fails, { publish, log, attempt, http }) => {
    publish("next", { attempt }, { delay: "1m" });
    log.warn("Hm", { id: http?.params.id });
    if (fails) throw new RetryError("later", { after: "2s" });
    return reply("a,b", { contentType: "text/csv", headers: { rows: 1 } });
  });
  const good = await run(publisher, false, { attempt: 3, http: { params: { id: "7" } } });
  assert.deepEqual([good.result, good.reply.contentType, good.reply.headers.rows], [
    "a,b",
    "text/csv",
    1,
  ]);
  const [{ target, value, delay }] = good.published;
  assert.deepEqual([target, value, delay], ["next", { attempt: 3 }, 60_000]);
  assert.deepEqual(good.logs, [{ level: "warn", message: "Hm", fields: { id: "7" } }]);
  const { error, published } = await run(publisher, true);
  assert.deepEqual([error.permanent, error.after, published], [false, 2000, []]);
});

Deno.test("stand-ins answer, fail or stay silent", async () => {
  const caller = file((to, { call }) => call(to, 2, { timeout: 50 }).catch(({ code }) => code));
  const calls = {
    double: (n) => n * 2,
    refuse: () => Promise.reject(new PermanentError("no", { code: "mine" })),
    away: () => Promise.reject(new CallError("unavailable", "away")),
    silent: () => new Promise(() => {}),
  };
  const results = [];
  for (const to of [...Object.keys(calls), "toString"]) {
    results.push((await run(caller, to, { calls })).result);
  }
  assert.deepEqual(results, [4, "mine", "unavailable", "timeout", "unroutable"]);
});

Deno.test("a function that outlasts its timeout is aborted", async () => {
  let seen;
  const { error } = await run(
    file((_, { signal }) => new Promise(() => seen = signal), { timeout: 20 }),
  );
  assert.deepEqual([error.code, seen.aborted], ["timeout", true]);
});

Deno.test("runBatch gives each input its own outcome", async () => {
  const config = { batch: { size: 3 }, input: z.number() };
  const halve = file((all) => all.map((n) => n % 2 ? new PermanentError("odd") : n / 2), config);
  const runs = await runBatch(halve, [4, "x", 3]);
  assert.deepEqual(runs.map(({ result, error }) => error?.code ?? result), [
    2,
    "bad_input",
    "failed",
  ]);
});

Deno.test("an input that is sent as an event may return anything", async () => {
  const hook = file(() => new Map());
  assert.equal((await run(hook)).error.code, "bad_output");
  const { error, result } = await run(hook, undefined, { event: true });
  assert.deepEqual([error, result], [undefined, undefined]);
});

Deno.test("run shows a status, and takes a form", async () => {
  const created = await run(file(() => Response.json({ id: 1 }, { status: 201 })));
  assert.deepEqual([created.status, created.result], [201, { id: 1 }]);
  const refused = await run(file(() => Promise.reject(new PermanentError("No", { status: 403 }))));
  assert.deepEqual([refused.status, refused.error.message], [403, "No"]);
  assert.throws(() => new PermanentError("Fine", { status: 200 }), /from 400 to 599; got 200/);

  const upload = file(async ({ name, photo }) => [name, await photo?.text() ?? null], {
    body: "form",
  });
  const form = new FormData();
  form.append("name", "é");
  form.append("photo", new File(["pixels"], "a.png"));
  assert.deepEqual((await run(upload, form)).result, ["é", "pixels"]);
  assert.deepEqual((await run(upload, new URLSearchParams("name=a"))).result, ["a", null]);
});

Deno.test("run collects a stream, stands in for ctx.stream, and shows what was sent", async () => {
  const relay = file(async function* (fails, { stream, send }) {
    await send("progress", { done: 1 });
    yield* stream("words");
    if (fails) throw new Error("Late");
  });
  const calls = { words: () => ReadableStream.from(["a", { n: 1 }]) };
  const [good, bad] = [await run(relay, false, { calls }), await run(relay, true, { calls })];
  assert.deepEqual([good.result, good.called[0].target], [["a", { n: 1 }], "words"]);
  assert.deepEqual([bad.error.message, bad.sent[0].value], ["Late", { done: 1 }]);
  assert.match((await run(relay, false)).error.message, /Nothing stands in for "words"/);
});

Deno.test("run applies middleware, picks a handler, and runs onFailure at a final failure", async () => {
  const module = {
    default: { add: (n, { state }) => n + state.more, "*": () => Promise.reject(new Error("no")) },
    middleware: (_, { state }, next) => (state.more *= 2, next()),
    onFailure: ({ message }, input, { publish }) => publish("failures", [message, input]),
  };
  const outer = {
    config: { retry: { attempts: 2 } },
    middleware: (_, { state }, next) => (state.more = 5, next()),
  };
  assert.equal((await run(module, 1, { type: "add", shared: [outer] })).result, 11);
  const hooked = async (options) =>
    (await run(module, 1, options)).published.map(({ value }) => value);
  assert.deepEqual(await hooked({}), [["no", 1]]);
  assert.deepEqual(await hooked({ event: true, attempt: 2 }), []);
  assert.deepEqual(await hooked({ event: true, attempt: 2, shared: [outer] }), [["no", 1]]);
  const task = { ...module, config: { envelope: "celery" } };
  assert.deepEqual((await run(task, [[], {}])).published, []);
  assert.equal((await run(task, [[], {}], { attempt: 5 })).published.length, 1);
  await assert.rejects(run(file(() => 1, { workflow: true })), /use testHost/);
});

Deno.test("run finds a function's _warren.ts, or says that it cannot", async () => {
  await using files = await project({
    "functions/_warren.js": `import { PermanentError } from "warren";
      export const middleware = (_, { http }, next) => {
        if (!http?.headers.authorization) throw new PermanentError("Who?", { status: 401 });
        return next();
      };`,
    "functions/shop/secret.js": `export default () => "secret";`,
    "functions/shop/other.js": `export default () => "other";`,
    "tests/apart.js": `import { run } from "warren/testing";
      import * as secret
        from "../functions/shop/secret.js";
      export const runs = async () => [
        await run(secret),
        await run({ ...secret, config: { timeout: "1s" } }),
        await run(secret, 1, { http: { headers: { authorization: "ada" } } }),
        await run(secret, 1, { shared: [] }),
      ];`,
    "functions/shop/beside_test.js": `import { run } from "warren/testing";
      export const runLoaded = async (options) => await run(await import("./other.js"), 1, options);
      export const runOwn = () => run({ default: () => "own" });`,
  });
  const { runs } = await import(files.path("tests/apart.js"));
  const seen = (await runs()).map(({ status, result }) => status ?? result);
  assert.deepEqual(seen, [401, 401, "secret", "secret"]);
  const { runLoaded, runOwn } = await import(files.path("functions/shop/beside_test.js"));
  await assert.rejects(runLoaded(), /_warren\.js may apply to this module/);
  assert.deepEqual([(await runLoaded({ shared: [] })).result, (await runOwn()).result], [
    "other",
    "own",
  ]);
});
