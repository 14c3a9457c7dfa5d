// Cancels, retries, edits, late events and lost invokes, one run at a time.

import assert from "node:assert/strict";
import { setTimeout as nap } from "node:timers/promises";
import { z } from "zod";
import { PermanentError } from "../../host/api/errors.ts";
import { fromPortable, toPortable } from "../../host/config/portable.ts";
import { toSettings } from "../../host/config/to_settings.ts";
import { readable } from "../../host/message/bytes.ts";
import { notificationHeaders } from "../../host/message/notification.ts";
import { finalFailure } from "../../host/message/outcome.ts";
import { entryOf } from "../../host/message/workflow/entry.ts";
import { History } from "../../host/message/workflow/history.ts";
import { CUT, Simulation } from "../support/simulated_workflow.js";

const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];

function resultOf({ end }) {
  assert.equal(end?.state, "done", end?.failure?.message);
  return JSON.parse(readable(end.content.body));
}

/** A workflow of steps and waits, which notes in `ran` each step and undo. */
const saga = (ran, ...names) => async (_, ctx) => {
  for (const name of names) {
    if (name === "wait") await ctx.waitFor("go");
    else if (name === "foreign") await nap(5);
    else await ctx.step(name, () => ran.push(name), { undo: () => ran.push(`undo ${name}`) });
  }
  return "finished";
};

Deno.test("a cancel starts no step that a stopping host had left for later", async () => {
  const ran = [];
  await using flow = new Simulation(saga(ran, "reserve", "ship"));
  flow.sync = (params, next) => (ran.length > 0 && flow.stopping.abort(), next(params));
  flow.control("cancel");
  await flow.handleNext();
  flow.sync = (params, next) => next(params);
  assert.equal((await flow.advance()).end.state, "cancelled");
  assert.deepEqual(ran, ["reserve", "undo reserve"]);
});

Deno.test("a cancel starts no step that an edit has added", async () => {
  const ran = [];
  await using flow = new Simulation(saga(ran, "reserve", "wait"));
  await flow.advance();
  flow.edit(saga(ran, "reserve", "welcome", "wait"));
  flow.control("cancel");
  assert.equal((await flow.advance()).end.state, "cancelled");
  assert.deepEqual(ran, ["reserve", "undo reserve"]);
});

/** Ends the first pass that is about to record a step's result, as its host's death would. */
async function loseResult(flow) {
  let isCut = false;
  flow.sync = (params, next) => {
    if (isCut || !params.entries.some(({ kind }) => kind === "done")) return next(params);
    isCut = true;
    return Promise.reject(CUT);
  };
  while (!isCut) await flow.handleNext();
}

Deno.test("a cancel finishes and undoes the step that a lost pass was running", async () => {
  const ran = [];
  await using flow = new Simulation(saga(ran, "charge", "ship"));
  flow.control("cancel");
  await loseResult(flow);
  assert.equal((await flow.advance()).end.state, "cancelled");
  assert.deepEqual(ran, ["charge", "charge", "undo charge"]);
});

Deno.test("a step whose result was lost is undone, past a step that an edit has added", async () => {
  // The run closes in one pass, or is cut again just after the step has got its result.
  for (let cuts of [0, 1]) {
    const ran = [];
    const code = saga(ran, "charge", "ship");
    await using flow = new Simulation(code);
    await loseResult(flow);
    flow.edit(async (_, ctx) => (await ctx.step("check", () => 1), code(_, ctx)));
    // The host stops as it records the added step, so that the cancel comes before the next starts.
    flow.sync = (params, next) => (params.seen > 0 && flow.stopping.abort(), next(params));
    await flow.handleNext();
    assert.deepEqual([...(await flow.history()).operations.keys()], ["step 1 check"]);
    flow.control("cancel");
    flow.sync = async (params, next) => {
      if (!(await flow.history()).cancelled) flow.stopping.abort();
      const synced = await next(params);
      if (ran.length === 2 && cuts-- > 0) throw CUT;
      return synced;
    };
    const { end, failedUndos } = await flow.advance(MINUTE);
    assert.deepEqual([end?.state, failedUndos], ["cancelled", []]);
    assert.deepEqual(ran, ["charge", "charge", "undo charge"]);
  }
});

Deno.test("a step in doubt that an edit has put out of reach is a failed undo, until a retry", async () => {
  const refuse = () => Promise.reject(new PermanentError("No"));
  const edits = [
    ["cancelled", () => () => {}],
    ["cancelled", (code) => async (_, ctx) => (await ctx.step("quote", () => 1), code(_, ctx))],
    ["cancelled", (code) => async (_, ctx) => (await ctx.sleep("cool off", "1d"), code(_, ctx))],
    ["failed", (code) => async (_, ctx) => (await ctx.invoke("ask", "q"), code(_, ctx))],
    ["failed", (code) => async (_, ctx) => (await ctx.step("check", refuse), code(_, ctx))],
  ];
  for (const [state, edit] of edits) {
    const ran = [];
    const code = saga(ran, "charge", "ship");
    await using flow = new Simulation(code);
    if (state === "cancelled") flow.control("cancel");
    await loseResult(flow);
    flow.edit(edit(code));
    await flow.advance(SECOND);
    for (const request of flow.requests) flow.reply(request, {}, { "warren-error": "no" });
    const verdict = ({ end, failedUndos }) => [end?.state, ...failedUndos.map(({ id }) => id)];
    assert.deepEqual(verdict(await flow.advance(MINUTE)), [state, "undo 1 charge"]);
    assert.deepEqual(ran, ["charge"]);
    flow.edit(code);
    flow.control("retry");
    assert.deepEqual(verdict(await flow.advance(MINUTE)), [state]);
    assert.deepEqual(ran, ["charge", "charge", "undo charge"]);
  }
});

Deno.test("a step stays in doubt whatever its pass died of, until it has an outcome", () => {
  const operation = "step 1 charge";
  const started = { kind: "started", operation };
  const retry = (code, since) => ({
    kind: "retry",
    operation,
    failure: finalFailure(code, ""),
    since,
  });
  const isInDoubt = (...records) =>
    new History(records.map((one) => entryOf(one))).inDoubt.length > 0;
  assert.ok(isInDoubt(started, retry("timeout")));
  assert.ok(isInDoubt(started, started, retry("failed", 1)));
  assert.ok(isInDoubt(started, retry("failed", 1), retry("timeout"), started));
  assert.ok(!isInDoubt(started, retry("failed", 1), retry("timeout")));
  assert.ok(!isInDoubt(started, started, { kind: "done", operation }));
});

Deno.test("a retry keeps the result that a step in doubt got while its run closed", () => {
  const operation = "step 1 book";
  const failure = finalFailure("failed", "No");
  const records = [
    { kind: "started", operation },
    { kind: "closing", state: "failed", failure, redo: [operation] },
    { kind: "done", operation },
    { kind: "end", state: "failed", failure },
    { kind: "reopen" },
  ];
  const { operations } = new History(records.map((one) => entryOf(one)));
  assert.equal(operations.get(operation)?.outcome.kind, "done");
});

Deno.test("a retry has an open step's start recorded anew, and redoes one that was in doubt", async () => {
  const operation = "step 1 book";
  const failure = finalFailure("failed", "No");
  const records = [
    { kind: "started", operation },
    { kind: "retry", operation, failure, since: 1 },
    { kind: "closing", state: "failed", failure, redo: [] },
    { kind: "reopen" },
    { kind: "started", operation },
  ];
  assert.equal(new History(records.map((one) => entryOf(one))).startOrderOf(operation), 5);

  const code = saga([], "charge");
  await using flow = new Simulation(code);
  await loseResult(flow);
  flow.edit(() => Promise.reject(new Error("No")));
  assert.deepEqual((await flow.advance(MINUTE)).closing.redo, ["step 1 charge"]);
});

Deno.test("a retry redoes a step that was in doubt when crashes ended its run", async () => {
  let isRefused = false;
  const code = (_, ctx) =>
    ctx.step("charge", () => isRefused ? Promise.reject(new PermanentError("No")) : "paid", {
      undo() {},
    });
  await using flow = new Simulation(code);
  await loseResult(flow);
  flow.sync = () => Promise.reject(new Error("Crash"));
  assert.equal((await flow.advance(HOUR)).failedUndos.length, 1);
  // The first retry only gives the step an outcome. The second takes the run forward.
  flow.sync = (params, next) => next(params);
  isRefused = true;
  flow.control("retry");
  assert.deepEqual((await flow.advance(MINUTE)).failedUndos, []);
  isRefused = false;
  flow.control("retry");
  assert.equal(resultOf(await flow.advance(MINUTE)), "paid");
});

Deno.test("the replies to 1,000 invokes share a few passes, and the last does not wait", async () => {
  let passes = 0;
  await using flow = new Simulation(async (_, ctx) => {
    passes++;
    const each = Array.from({ length: 1000 }, (_, n) => ctx.invoke("part", "echo", n));
    return (await Promise.all(each)).length;
  });
  await flow.advance();
  // The replies take two seconds, and gather for half a second or more.
  for (const [n, { properties: { correlationId } }] of flow.requests.entries()) {
    flow.send(n, { correlationId }, 2 * (n + 1));
  }
  assert.equal(resultOf(await flow.advance(2 * SECOND)), 1000);
  assert.ok(passes > 2 && passes <= 5, `${passes} passes`);
});

Deno.test("a cancel does not retry a step that is known to have failed", async () => {
  let attempts = 0;
  const charge = () => Promise.reject(new Error(`Attempt ${++attempts}`));
  await using flow = new Simulation((_, ctx) =>
    ctx.step("charge", charge, { undo() {}, retry: { delay: "1h" } })
  );
  await flow.advance();
  flow.control("cancel");
  assert.deepEqual([(await flow.advance()).end?.state, attempts], ["cancelled", 1]);
});

Deno.test("a cancel reaches the undos of code that awaits something of its own", async () => {
  const ran = [];
  await using flow = new Simulation(saga(ran, "foreign", "one", "foreign", "two", "wait"));
  await flow.advance();
  flow.control("cancel");
  assert.deepEqual((await flow.advance()).failedUndos, []);
  assert.deepEqual(ran, ["one", "two", "undo two", "undo one"]);
});

Deno.test("an undo is reached past an added step that has failed, or an added wait", async () => {
  const additions = {
    failed: (ctx) => ctx.step("check", () => Promise.reject(new PermanentError("No"))),
    cancelled: (ctx) => ctx.sleep("cool off", "1d"),
  };
  for (const [state, added] of Object.entries(additions)) {
    const ran = [];
    const code = saga(ran, "reserve", "wait");
    await using flow = new Simulation(code);
    await flow.advance();
    flow.edit(async (_, ctx) => (await added(ctx), code(_, ctx)));
    flow.notify("go", 1);
    await flow.advance();
    if (state === "cancelled") flow.control("cancel");
    assert.equal((await flow.advance()).end.state, state);
    assert.deepEqual(ran, ["reserve", "undo reserve"]);
  }
});

Deno.test("a run whose input an edit refuses waits for the next edit, and loses nothing", async () => {
  const ran = [];
  const code = saga(ran, "reserve", "wait", "ship");
  await using flow = new Simulation(code);
  await flow.advance();
  flow.edit(code, { input: z.object({ added: z.string() }) });
  flow.notify("go", 1);
  assert.equal((await flow.advance(10 * MINUTE)).end, undefined);
  flow.edit(code);
  assert.equal(resultOf(await flow.advance(MINUTE)), "finished");
  assert.deepEqual(ran, ["reserve", "ship"]);
});

Deno.test("a run whose input an edit refuses can be cancelled, and its undos retried", async () => {
  const ran = [];
  const code = saga(ran, "reserve", "wait");
  await using flow = new Simulation(code);
  await flow.advance();
  flow.edit(code, { input: z.never() });
  flow.control("cancel");
  const { end, failedUndos } = await flow.advance();
  assert.deepEqual([end?.state, failedUndos.length], ["cancelled", 1]);
  flow.edit(code);
  flow.control("retry");
  await flow.advance();
  assert.deepEqual(ran, ["reserve", "undo reserve"]);
});

Deno.test("one retry tries again all the steps and invokes that failed together", async () => {
  let down = true;
  await using flow = new Simulation(async (_, ctx) => {
    const step = (n) =>
      ctx.step("check", () => down ? Promise.reject(new PermanentError("No")) : n);
    const invoke = (n) => ctx.invoke("label", "callee", n);
    return await Promise.all([...[1, 2, 3].map(step), ...[4, 5, 6].map(invoke)]);
  });
  assert.equal((await flow.advance()).end.state, "failed");
  const [good, ...bad] = flow.requests.splice(0);
  flow.reply(good, 4);
  for (const request of bad) flow.reply(request, {}, { "warren-error": "failed" });
  down = false;
  flow.control("retry");
  await flow.advance();
  assert.deepEqual(flow.requests.map(({ body }) => readable(body)), ["5", "6"]);
  for (const [at, request] of flow.requests.entries()) flow.reply(request, at + 5);
  assert.deepEqual(resultOf(await flow.advance()), [1, 2, 3, 4, 5, 6]);
});

Deno.test("a retry tries again the step whose error was the cause of the run's", async () => {
  let down = true;
  await using flow = new Simulation(async (_, ctx) => {
    try {
      return await ctx.step("charge", () => down ? Promise.reject(new PermanentError("No")) : 1);
    } catch (cause) {
      await ctx.step("apologise", () => {});
      throw new Error("The charge failed", { cause });
    }
  });
  await flow.advance();
  down = false;
  flow.control("retry");
  assert.equal(resultOf(await flow.advance()), 1);
});

Deno.test("an event that cannot be read is refused, and the run waits for the next", async () => {
  await using flow = new Simulation((_, ctx) => ctx.waitFor("paid"));
  const options = { headers: notificationHeaders("run", "paid"), contentType: "application/json" };
  flow.send(new TextEncoder().encode("{cents"), options);
  flow.notify("paid", 5);
  assert.deepEqual(resultOf(await flow.advance()), { value: 5 });
  assert.deepEqual(flow.failures.map(({ code }) => code), ["bad_input"]);
});

Deno.test("an event or reply that was queued ahead of a timeout beats it, however late it is read", async () => {
  const waits = {
    timeout: (ctx) => ctx.waitFor("paid", { timeout: "30m" }),
    race: (ctx) => Promise.race([ctx.sleep("limit", "30m"), ctx.waitFor("paid")]),
    invoke: async (ctx) => ({ value: await ctx.invoke("pay", "callee", 1, { timeout: "20s" }) }),
  };
  for (const [name, wait] of Object.entries(waits)) {
    await using flow = new Simulation(async (_, ctx) => await wait(ctx) ?? "too late");
    await flow.advance(SECOND);
    if (name === "invoke") flow.reply(flow.requests[0], 5);
    else flow.notify("paid", 5);
    // No host serves the queue for an hour.
    flow.now += HOUR;
    assert.deepEqual(resultOf(await flow.advance()), { value: 5 }, name);
  }
});

Deno.test("a wait that a race's loser has gone on to takes no event", async () => {
  await using flow = new Simulation(async (_, ctx) => {
    await Promise.race([ctx.waitFor("a").then(() => ctx.waitFor("b")), ctx.sleep("limit", 100)]);
    await ctx.sleep("later", 200);
    return await ctx.waitFor("b", { timeout: 100 }) ?? "swallowed";
  });
  flow.notify("a", 1, 50);
  flow.notify("b", 2, 150);
  assert.deepEqual(resultOf(await flow.advance(SECOND)), { value: 2 });
});

Deno.test("a chain of many thousand thens does not overflow the stack", async () => {
  await using flow = new Simulation((_, ctx) => {
    let sum = ctx.sleep("first", 10).then(() => 0);
    for (let n = 0; n < 10_000; n++) sum = sum.then((sum) => sum + 1);
    return sum;
  });
  assert.equal(resultOf(await flow.advance(SECOND)), 10_000);
});

Deno.test("a write that the store refuses, or whose answer is lost, repeats and fails no step", async () => {
  for (const isWritten of [false, true]) {
    for (let faulty = 2; faulty <= 3; faulty++) {
      const ran = [];
      await using flow = new Simulation(saga(ran, "charge", "ship"), { retry: false });
      const write = flow.journal.write.bind(flow.journal);
      let writes = 0;
      flow.journal.write = async (...change) => {
        if (++writes !== faulty) return await write(...change);
        if (isWritten) await write(...change);
        throw new Error("No room");
      };
      assert.equal(resultOf(await flow.advance(MINUTE)), "finished");
      assert.deepEqual(ran, ["charge", "ship"]);
    }
  }
});

const invoking = (_, ctx) => ctx.invoke("label", "callee", 1);

Deno.test("a lost invoke is sent again with its id, once its queue has stayed empty", async () => {
  await using flow = new Simulation(invoking);
  flow.backlog = true;
  await flow.advance(10 * MINUTE);
  flow.backlog = false;
  await flow.advance(59 * SECOND);
  assert.equal(flow.requests.length, 1);
  await flow.advance(SECOND);
  const [first, second] = flow.requests;
  assert.equal(readable(second.properties.messageId), readable(first.properties.messageId));
  // The checks are then twice as far apart.
  await flow.advance(119 * SECOND);
  assert.equal(flow.requests.length, 2);
  flow.reply(second, "new");
  flow.reply(first, "old");
  assert.equal(resultOf(await flow.advance(HOUR)), "new");
  assert.deepEqual([flow.requests.length, flow.failures], [2, []]);
});

Deno.test("an invoke that may be waiting out of sight is not sent again for an hour", async () => {
  const callees = [undefined, { retry: {} }, { orderBy: () => 1 }, { breaker: true }];
  for (const callee of callees) {
    await using flow = new Simulation(invoking);
    flow.callee = callee && toSettings("callee", fromPortable(toPortable(callee)));
    await flow.advance(HOUR - 1);
    assert.equal(flow.requests.length, 1, Object.keys(callee ?? {})[0]);
    await flow.advance(1);
    assert.equal(flow.requests.length, 2);
  }
});

Deno.test("an invoke of a function that never replies is not sent again", async () => {
  await using flow = new Simulation(invoking);
  flow.callee = toSettings("callee", { reply: false });
  await flow.advance(HOUR);
  assert.equal(flow.requests.length, 1);
});

Deno.test("an invoke that has lost a race is not sent again with one that is awaited", async () => {
  await using flow = new Simulation(async (_, ctx) => {
    await Promise.race([ctx.invoke("charge", "callee", "charge"), ctx.sleep("limit", SECOND)]);
    return await ctx.invoke("void", "callee", "void");
  });
  await flow.advance(2 * MINUTE);
  assert.deepEqual(flow.requests.map(({ body }) => readable(body)), ["charge", "void", "void"]);
});

Deno.test("a run's events do not put off the search for its lost invoke", async () => {
  await using flow = new Simulation(async (_, ctx) => {
    const label = invoking(_, ctx);
    while (await Promise.race([label, ctx.waitFor("progress")]));
  });
  for (let n = 1; n <= 6; n++) flow.notify("progress", n, n * 10 * SECOND);
  await flow.advance(MINUTE);
  assert.equal(flow.requests.length, 2);
});

Deno.test("a run's history keeps no password of a URL in an error", async () => {
  const refused = () => {
    throw new PermanentError("No postgres://a:hunter2@db", {
      cause: new Error("redis://:hunter2@r"),
    });
  };
  for (const code of [refused, (_, ctx) => ctx.step("connect", refused)]) {
    await using flow = new Simulation(code);
    const { end, operations } = await flow.advance();
    assert.equal(end.failure.message, "No postgres://a:***@db");
    assert.doesNotMatch(JSON.stringify([end, ...operations.values()]), /hunter2/);
  }
});
