// What only `testHost` has. tests/system/test_host_parity_test.js compares it with a real host.

import assert from "node:assert/strict";
import { CallError } from "warren";
import { testHost } from "warren/testing";
import { source } from "../support/function_source.js";
import { project } from "../support/project.js";

const START = Date.parse("2030-01-01T00:00:00Z");
const MINUTE = 60_000;

/** A test host on `functions`, which maps names to sources. Its clock starts at `START`. */
async function hostOf(functions, options) {
  const files = Object.entries(functions).map(([name, text]) => [`functions/${name}.js`, text]);
  await using folder = await project(Object.fromEntries(files));
  return await testHost(folder.path("functions"), { now: START, ...options });
}

const valuesOf = ({ published }) => published.map(({ value }) => value);

/** Publishes its input, with the minutes since `START`. */
const STAMP =
  `(what, { publish }) => publish("out", [what ?? "tick", (Date.now() - ${START}) / 6e4])`;

Deno.test("advance runs delays, ticks, retries and sleeps in order, each at its own time", async () => {
  await using host = await hostOf({
    stamp: source(STAMP),
    hourly: source(STAMP, { schedule: "0 * * * *" }),
    again: source(
      `(_, { attempt, publish }) => {
        if (attempt === 1) throw new RetryError("later", { after: "45m" });
        publish("stamp", "retry");
      }`,
      {},
      `import { RetryError } from "warren";`,
    ),
    flow: source(
      `async (_, { sleep, publish }) => {
        await sleep("first", "50m");
        await sleep("second", "69m");
        publish("stamp", "woke");
      }`,
      { workflow: true },
    ),
  });
  await host.send("stamp", "delayed", { delay: "90m" });
  await host.send("again");
  await host.send("flow");
  await host.advance(45 * MINUTE - 1);
  assert.deepEqual(valuesOf(host), []);
  await host.advance(75 * MINUTE + 1);
  assert.deepEqual(valuesOf(host), [
    ["retry", 45],
    ["tick", 60],
    ["delayed", 90],
    ["woke", 119],
    ["tick", 120],
  ]);
  assert.equal(host.now, START + 120 * MINUTE);
  await assert.rejects(host.advance("soon"), /advance must be/);
});

Deno.test("two test hosts have their own clocks and stores, and the test has the real time", async () => {
  const globals = () => [Date, Date.now, setTimeout, clearTimeout, performance.now];
  const [before, realNow] = [globals(), Date.now];
  const clock = source(
    `async () => (await sleep(1), [Date.now(), new Date().getTime(), new Date(5) instanceof Date])`,
    { idempotency: true },
  );
  {
    await using second = await hostOf({ clock });
    {
      await using first = await hostOf({ clock });
      await first.advance("1m");
      const times = [first, second].map((host) => host.call("clock", 1, { messageId: "same" }));
      assert.deepEqual(await Promise.all(times), [
        [START + MINUTE, START + MINUTE, true],
        [START, START, true],
      ]);
      assert.ok(Math.abs(Date.now() - realNow()) < MINUTE);
    }
    assert.equal((await second.call("clock"))[0], START);
  }
  assert.deepEqual(globals(), before);
});

Deno.test("an idempotency key and an ended run expire on the clock", async () => {
  await using host = await hostOf({
    once: source("() => crypto.randomUUID()", { idempotency: { ttl: "1h" } }),
    flow: source("() => 1", { workflow: { keep: "1h" } }),
  });
  const call = () => host.call("once", 1, { messageId: "a" });
  const first = await call();
  await host.send("flow", 1, { messageId: "a" });
  await host.advance("59m");
  assert.deepEqual([await call(), (await host.run("flow", "a")).state], [first, "done"]);
  await host.advance("2m");
  assert.notEqual(await call(), first);
  assert.equal(await host.run("flow", "a"), undefined);
});

Deno.test("a call moves the clock as far as its reply needs, and an event does not", async () => {
  await using host = await hostOf({
    batch: source("(all) => all.map(() => all.length)", { batch: { size: 9, wait: "2s" } }),
    caller: source(`async (_, { call, publish }) => publish("out", await call("batch"))`),
  });
  await host.send("batch");
  assert.equal(host.now, START);
  assert.deepEqual([await host.call("batch"), host.now], [2, START + 2000]);
  await host.send("caller");
  assert.deepEqual([valuesOf(host), host.now], [[1], START + 4000]);
});

Deno.test("an endless loop of messages fails the test, and names its functions", async () => {
  const functions = {
    ping: source(`(delay, { publish }) => publish("pong", delay, { delay })`),
    pong: source(`(delay, { publish }) => publish("ping", delay)`),
  };
  const endless = /more than 50 messages \(26 to ping, 25 to pong\)/;
  await using atOnce = await hostOf(functions, { maxMessages: 50 });
  await assert.rejects(atOnce.send("ping", 0), endless);
  await assert.rejects(atOnce.advance("1s"), endless);

  await using delayed = await hostOf(functions, { maxMessages: 50 });
  await delayed.send("ping", 1000);
  for (let count = 0; count < 3; count++) await delayed.advance("20s");
  await assert.rejects(delayed.advance("365d"), /more than 50 messages/);
});

Deno.test("a call that nothing will answer fails", async () => {
  await using host = await hostOf({
    waits: source(`(_, { waitFor }) => waitFor("never")`, { workflow: true }),
    mute: source("() => 1", { reply: false }),
    stuck: source("() => new Promise(() => {})", { timeout: 20 }),
    asks: source(`([to, timeout], { call }) => call(to, 1, { timeout }).catch((e) => e.message)`),
  }, { calls: { silent: null, hangs: () => new Promise(() => {}) } });
  for (const name of ["waits", "mute", "silent"]) {
    await assert.rejects(host.call(name, 1, { timeout: "1h" }), { code: "timeout" });
  }
  assert.equal(host.now, START + 180 * MINUTE);
  await assert.rejects(host.call("stuck"), { code: "timeout" });
  assert.match(await host.call("asks", ["silent", "20s"]), /No reply came/);
  assert.match(await host.call("asks", ["hangs", 20]), /No reply came|deadline/);
  assert.match(await host.call("asks", ["typo"]), /"typo".*add it to the option "calls"/);
  for (const target of ["typo", { exchange: "typo" }, { exchange: "mute" }]) {
    await assert.rejects(host.send(target), { code: "unroutable" });
    await assert.rejects(host.send(target, 1, { delay: "1s" }), { code: "unroutable" });
  }
  await host.send({ exchange: "silent" }, 1, { delay: "1s" });
});

Deno.test("an aborted fetch rejects, and sends nothing if it has not begun", async () => {
  const leaving = new AbortController();
  let count = 0;
  await using host = await hostOf({ page: source("() => 1", { http: "GET /" }) }, {
    calls: { page: () => (count++, leaving.abort()) },
  });
  const { signal } = leaving;
  await assert.rejects(host.fetch("/", { signal }), { name: "AbortError" });
  await assert.rejects(host.fetch("/", { signal }), { name: "AbortError" });
  assert.equal(count, 1);
});

Deno.test("stand-ins answer calls, streams and invokes, and can replace a function", async () => {
  const calls = {
    bank: (n) => n + 1,
    rates: () => "by exchange",
    words: () => ReadableStream.from(["a", "b"]),
    away: () => Promise.reject(new CallError("unavailable", "away")),
    price: () => "stand-in",
  };
  await using host = await hostOf({
    price: source(`() => "real"`, { queue: "prices", idempotency: true }),
    asks: source(`async (_, { call, stream }) => [
      await call("bank", 1),
      await call({ exchange: "rates", routingKey: "eur" }),
      await Array.fromAsync(stream("words")),
      await call("away").catch(({ code }) => code),
      await call("price"),
    ]`),
    flow: source(`(n, { invoke }) => invoke("ask", "bank", n)`, { workflow: true }),
  }, { calls });
  assert.deepEqual(await host.call("asks"), [
    2,
    "by exchange",
    ["a", "b"],
    "unavailable",
    "stand-in",
  ]);
  assert.equal(await host.call("flow", 5), 6);
  assert.deepEqual(host.published, []);
});

Deno.test("a stand-in is reached as the function that it replaces is", async () => {
  const real = (config) => source(`() => "real"`, config);
  await using host = await hostOf({
    form: real({ http: "POST /form", body: "form" }),
    nest: real({ envelope: "nestjs" }),
    task: real({ envelope: "celery" }),
  }, { calls: { form: ({ name }) => name, nest: (n) => n + 1, task: ({ args }) => args[0] } });
  const body = new URLSearchParams({ name: "ada" });
  assert.equal(await (await host.fetch("/form", { method: "POST", body })).text(), "ada");
  assert.equal((await host.call("nest", { pattern: "p", data: 1, id: "1" })).response, 2);
  assert.equal((await host.call("task", [[3], {}], { headers: { task: "t" } })).result, 3);
});

Deno.test("published, deadLetters and logs show what left the functions", async () => {
  await using host = await hostOf({
    tells: source(`(_, { publish, log }) => {
      publish("mail", { to: "ada" }, { headers: { n: 1 } });
      publish({ exchange: "events", routingKey: "sent" }, "news");
      publish("fails", "inside");
      log.info("Told", { n: 2 });
    }`),
    fails: source(`() => { throw new Error("boom"); }`, { retry: false }),
  });
  await host.send("tells");
  assert.deepEqual(host.published.map(({ target, value }) => [target, value]), [
    ["mail", { to: "ada" }],
    [{ exchange: "events", routingKey: "sent" }, "news"],
  ]);
  assert.equal(host.published[0].headers.n, 1);
  const [{ function: name, value, error, attempts }] = host.deadLetters;
  assert.deepEqual([name, value, attempts], ["fails", "inside", 1]);
  assert.deepEqual(error, { code: "failed", message: "boom" });
  assert.deepEqual(host.logs.map(({ message, fields }) => [fields.function, message]), [
    ["tells", "Told"],
    ["fails", "Moved a message to fails.dead (failed): boom"],
  ]);
});

Deno.test("logs hold what a host would write: masked, and as it was when logged", async () => {
  await using host = await hostOf({
    tells: source(
      `(_, { http, log }) => {
        const cart = { items: 1 };
        log.info("Got " + http.headers.authorization, { cart, db: "postgres://a:hunter2@db" });
        cart.items++;
        log.info({ n: 1 }, "text");
        throw new Error("No postgres://a:hunter2@db");
      }`,
      { http: "GET /" },
    ),
  });
  await host.fetch("/", { headers: { authorization: "Bearer opensesame" } });
  assert.deepEqual(host.logs.slice(0, 2).map(({ message, fields }) => [message, fields]), [
    ["Got ***", { cart: { items: 1 }, db: "postgres://a:***@db", function: "tells" }],
    ["{ n: 1 }", { detail: "text", function: "tells" }],
  ]);
  assert.equal(host.logs[2].fields.cause, "No postgres://a:***@db");
});

Deno.test("a run can be looked at, cancelled and retried", async () => {
  await using host = await hostOf({
    flow: source(
      `async (_, { step, waitFor }) => {
        await step("hold", () => "held", { undo: (held, { publish }) => publish("out", held) });
        await waitFor("go");
        return await step("pay", ({ call }) => call("bank"), { retry: false });
      }`,
      { workflow: true },
    ),
  }, { calls: { bank: () => isUp ? "paid" : Promise.reject(new Error("down")) } });
  let isUp = false;
  const stateOf = async (id) => (await host.run("flow", id)).state;
  for (const messageId of ["a", "b"]) await host.send("flow", 1, { messageId });
  assert.deepEqual((await host.run("flow", "a")).steps.map(({ name, state }) => [name, state]), [
    ["hold", "done"],
    ["go", "waiting"],
  ]);
  await host.cancel("flow", "a");
  assert.deepEqual([await stateOf("a"), valuesOf(host)], ["cancelled", ["held"]]);

  await host.notify("flow", "b", "go");
  assert.equal(await stateOf("b"), "failed");
  isUp = true;
  await host.retry("flow", "b");
  assert.equal((await host.run("flow", "b")).result, "paid");
  await assert.rejects(host.cancel("flow", "b"), { code: "conflict" });
  await assert.rejects(host.cancel("flow", "c"), { code: "not_found" });
  await assert.rejects(host.run("bank", "a"), /There is no workflow "bank"/);
});

Deno.test("a pending call to a workflow is answered after advance and notify", async () => {
  await using host = await hostOf({
    flow: source(`async (_, { sleep, waitFor }) => (await sleep("z", "7d"), waitFor("go"))`, {
      workflow: true,
    }),
  });
  const reply = host.call("flow", 1, { messageId: "a", timeout: "8d" });
  await host.advance("7d");
  await host.notify("flow", "a", "go", 1);
  assert.deepEqual([await reply, host.now], [{ value: 1 }, START + 7 * 24 * 60 * MINUTE]);
});

Deno.test("a run can wait days for another run, and an unanswered invoke times out", async () => {
  await using host = await hostOf({
    parent: source(
      `async (_, { invoke }) => [
        await invoke("child", "child"),
        await invoke("ask", "silent", 1, { timeout: "2h" }).catch(({ code }) => code),
      ]`,
      { workflow: true },
    ),
    child: source(`(_, { sleep }) => sleep("z", "1d").then(() => "woke")`, { workflow: true }),
  }, { calls: { silent: null }, maxMessages: 200 });
  await host.send("parent", 1, { messageId: "a" });
  await host.advance("26h");
  assert.deepEqual((await host.run("parent", "a")).result, ["woke", "timeout"]);
});

Deno.test("a test that follows a function's import() has the real time", async () => {
  await using host = await hostOf({
    lazy: source(`async () => (await import("data:text/javascript,export default 7")).default`),
  });
  assert.equal(await host.call("lazy"), 7);
  // A listener that Deno calls by itself starts in the context that the import has left on.
  const { port1, port2 } = new MessageChannel();
  const heard = new Promise((resolve) => port1.onmessage = () => resolve(Date.now()));
  port2.postMessage(0);
  assert.notEqual(await heard, START);
  port1.close();
});

Deno.test("an open stream holds up nothing, and ends with its reader or its host", async () => {
  const host = await hostOf({
    forever: source(`async function* (_, { log }) {
      try { while (true) yield 1; } finally { log.info("stopped"); }
    }`),
    echo: source("(n) => n"),
  });
  for await (const value of host.stream("forever")) {
    assert.equal(await host.call("echo", value), 1);
    break;
  }
  assert.deepEqual(host.logs.map(({ message }) => message), ["stopped"]);
  const open = host.stream("forever");
  await open.next();
  await host.close();
  await assert.rejects(open.next(), { code: "unavailable" });
  await assert.rejects(host.call("echo"), /has been closed/);
});

Deno.test("testHost refuses what a host would, and names the file", async () => {
  const plain = source("() => 1");
  await assert.rejects(hostOf({ a: source("() => 1", { timout: 1 }) }), /a\.js: .*"timeout"/);
  await assert.rejects(
    hostOf({ a: plain, b: source("() => 1", { queue: "a" }) }),
    /also the queue/,
  );
  await assert.rejects(hostOf({ a: plain, __warren: "" }), /must be named _warren\.js/);
  await assert.rejects(hostOf({}), /There are no functions in/);
  await assert.rejects(hostOf({ a: plain }, { call: {} }), /has no option/);
  await assert.rejects(hostOf({ a: plain }, { calls: { b: 1 } }), /must be a function or null/);
  for (const calls of [null, () => 1, new Map([["b", () => 1]])]) {
    await assert.rejects(hostOf({ a: plain }, { calls }), /calls must be a plain object/);
  }
  for (const now of ["then", null]) {
    await assert.rejects(hostOf({ a: plain }, { now }), /now must be a date/);
  }
  await assert.rejects(testHost({ calls: {} }), /takes a folder first/);
});
