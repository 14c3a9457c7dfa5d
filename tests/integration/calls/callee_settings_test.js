// A `ctx.call` to a function of the same host obeys that function's config, as any request does.

import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { CONTROLLED, tell } from "../../support/controls.js";
import { source, times } from "../../support/function_source.js";
import { functions, numberOf, sendNumbered, upTo } from "../../support/numbered.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const CALLER = `({ to, id, options }, ctx) => {
  const answer = ctx.call(to, { id }, options);
  ctx.log.info("called " + id);
  return answer.then((result) => ({ result }), ({ code }) => ({ code }));
}`;

const calleeScene = shared(async (use) => {
  const seen = use(witness());
  const callee = (config, handler) => seen.source(`{ timeout: "5m", ${config} }`, handler);
  const fixture = use(
    await scene(
      functions({
        caller: source(CALLER, { timeout: "5m" }),
        paused: callee(""),
        limited: callee(`rateLimit: { limit: 2, per: "1h" }`),
        ordered: callee(`orderBy: () => "one"`),
        backlogged: callee(`orderBy: () => "one", concurrency: 2`),
        once: callee("idempotency: true"),
        flaky: callee("retry: { attempts: 3, delay: 30 }"),
        narrow: callee("concurrency: 2"),
        bound: callee(`routingKey: "to.bound"`),
      }),
      { env: CONTROLLED },
    ),
  );
  const { peer, host } = fixture;
  const call = async (to, id, options) => (await peer.call("caller", { to, id, options })).json;
  const succeeds = async (answer) => assert.deepEqual(Object.keys(await answer), ["result"]);
  const isKeptWaiting = async (to) => {
    assert.deepEqual(await call(to, `brief ${to}`, { timeout: 1000 }), { code: "timeout" });
    assert.deepEqual(seen.of(`brief ${to}`), []);
  };
  const waitsItsTurn = async (name) => {
    const release = seen.hold(`${name} 0`);
    await sendNumbered(peer, name, 10);
    await seen.saw(`${name} 0`);
    const answer = call(name, `${name} 10`);
    await host.logged({ message: `called ${name} 10` });
    await isKeptWaiting(name);
    release();
    await succeeds(answer);
    assert.deepEqual(seen.of(new RegExp(`^${name} `)).map(numberOf), upTo(11));
  };
  return { ...fixture, seen, call, succeeds, isKeptWaiting, waitsItsTurn };
}, ({ seen }) => {
  // No call ran late, and none ran again. One test makes the two calls to "bound".
  assert.deepEqual(seen.of(/^brief/), []);
  assert.ok([0, 2].includes(seen.of(/^bound/).length));
});

concurrentTests({
  "a ctx.call within one host waits while the callee is paused": async () => {
    const { call, host, isKeptWaiting, seen, succeeds } = await calleeScene();
    await succeeds(call("paused", "paused before"));
    await tell(host, "pause", "paused");
    const answer = call("paused", "paused meanwhile");
    await isKeptWaiting("paused");
    assert.deepEqual(seen.of("paused meanwhile"), []);
    await tell(host, "resume", "paused");
    await succeeds(answer);
  },
  "a ctx.call within one host takes a token from the bucket that other requests use": async () => {
    const { call, peer, seen, succeeds } = await calleeScene();
    assert.equal((await peer.call("limited", { id: "limited 0" })).error, undefined);
    await succeeds(call("limited", "limited 1"));
    assert.deepEqual(await call("limited", "limited 2"), { code: "expired" });
    assert.equal(seen.of(/^limited/).length, 2);
  },
  "a ctx.call within one host waits behind its key's messages in the host": async () => {
    const { waitsItsTurn } = await calleeScene();
    await waitsItsTurn("ordered");
  },
  "a ctx.call within one host waits behind its key's messages in the queue": async () => {
    const { waitsItsTurn } = await calleeScene();
    await waitsItsTurn("backlogged");
  },
  "a ctx.call within one host runs once for each idempotency key": async () => {
    const { call, peer, seen } = await calleeScene();
    const options = { messageId: "same" };
    const [first, ...others] = await times(3, () => call("once", "once", options));
    assert.deepEqual(others, [first, first]);
    assert.equal((await peer.call("once", { id: "once" }, options)).error, undefined);
    assert.equal(seen.of("once").length, 1);
  },
  "a ctx.call within one host is retried, and fails when its attempts are spent": async () => {
    const { call, seen, succeeds } = await calleeScene();
    seen.hold("flaky mends")("throw");
    await succeeds(call("flaky", "flaky mends"));
    assert.deepEqual(seen.of("flaky mends").map(({ attempt }) => attempt), [1, 2]);
    await times(3, () => seen.hold("flaky fails")("throw"));
    assert.deepEqual(await call("flaky", "flaky fails"), { code: "failed" });
    assert.equal(seen.of("flaky fails").length, 3);
  },
  "a ctx.call within one host counts against the callee's concurrency": async () => {
    const { call, isKeptWaiting, peer, seen, succeeds } = await calleeScene();
    const gates = upTo(6).map((n) => seen.hold(`narrow ${n}`));
    await sendNumbered(peer, "narrow", 1);
    await seen.saw("narrow 0");
    const answers = upTo(6).slice(1).map((n) => call("narrow", `narrow ${n}`));
    await seen.saw(/^narrow/, 2);
    await isKeptWaiting("narrow");
    for (const index of upTo(6)) {
      const run = await seen.saw(/^narrow/, index + 1);
      assert.ok(seen.of(/^narrow/).length <= index + 2);
      gates[numberOf(run)]();
    }
    await Promise.all(answers.map(succeeds));
  },
  "a ctx.call within one host through an exchange still reaches the other queues that are bound there":
    async () => {
      const { call, peer, seen, succeeds } = await calleeScene();
      const copies = await peer.collect("audit");
      await peer.channel.bindQueue("audit", "warren", "to.bound");
      const target = { exchange: "warren", routingKey: "to.bound" };
      for (const n of upTo(2)) await succeeds(call(target, `bound ${n}`));
      await until("the copies", () => copies.length >= 2);
      assert.deepEqual(copies.map(({ json }) => numberOf(json)), upTo(2));
      assert.deepEqual(seen.of(/^bound/).map(numberOf), upTo(2));
    },
});
