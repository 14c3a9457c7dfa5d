// A `ctx.call` that its own host serves must not be told from one that went through the broker.

import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { times } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

/** Makes each of `calls` at once, and reports when all have been made. */
const CALLER = `async ({ id, calls = [] }, ctx) => {
  await report(id, ctx);
  const answers = calls.map(([target, input, options]) =>
    ctx.call(target, input, options).catch(({ code }) => code));
  if (calls.length > 0) await report(id + " has called", ctx);
  return await Promise.all(answers);
}`;

const callScene = shared(async (use) => {
  const seen = use(witness());
  const file = (config, handler = CALLER) => seen.source(`{ timeout: "5m", ${config} }`, handler);
  const bound = (name) => file(`routingKey: "both"`, `(_, ctx) => report("${name}", ctx)`);
  const fixture = use(
    await scene({
      "functions/front.js": file(""),
      "functions/ledger.js": file(`orderBy: () => "one", concurrency: 2`),
      "functions/stuck.js": file(`orderBy: () => "one", concurrency: 1`),
      "functions/users.js": file(`orderBy: () => "one"`),
      "functions/orders.js": file("concurrency: 1"),
      "functions/left.js": bound("left"),
      "functions/right.js": bound("right"),
    }),
  );
  const { peer } = fixture;
  const ids = (prefix) => seen.of(new RegExp(`^${prefix}`)).map(({ id }) => id);
  const backlog = async (name) => {
    const release = seen.hold(`${name} 0`);
    await times(4, (n) => peer.send(name, { id: `${name} ${n}` }));
    await seen.saw(`${name} 0`);
    return release;
  };
  return { ...fixture, seen, ids, backlog };
});

concurrentTests({
  "a call that its own host serves keeps its place among other calls, and behind an ordered backlog":
    async () => {
      const { backlog, ids, peer, seen } = await callScene();
      const release = await backlog("ledger");
      const numbers = [4, 5, 6, 7, 8, 9];
      const replies = [];
      for (const n of numbers) {
        const calls = [["ledger", { id: `ledger ${n}` }]];
        replies.push(peer.call("front", { id: `front ${n}`, calls }));
        await seen.saw(`front ${n} has called`);
      }
      release();
      await Promise.all(replies);
      assert.deepEqual(ids("ledger"), [0, 1, 2, 3, ...numbers].map((n) => `ledger ${n}`));
    },
  "a call that its own host serves is forgotten when its caller gives up before it has started":
    async () => {
      const { backlog, host, ids, peer } = await callScene();
      const release = await backlog("stuck");
      const calls = [["stuck", { id: "stuck call" }, { timeout: 100 }]];
      assert.deepEqual((await peer.call("front", { id: "hasty", calls })).json, ["timeout"]);
      release();
      await peer.call("stuck", { id: "stuck last" });
      assert.deepEqual(ids("stuck [a-z]"), ["stuck last"]);
      assert.deepEqual(host.find({ function: "stuck", code: "expired" }), []);
    },
  "a call that its own host serves stops waiting for a slot when the callee comes to wait for its caller":
    async () => {
      const { peer, seen } = await callScene();
      const release = seen.hold("order");
      const back = [["users", { id: "from orders" }]];
      const first = peer.call("orders", { id: "order", calls: back });
      await seen.saw("order");
      const second = peer.call("users", { id: "user", calls: [["orders", { id: "from users" }]] });
      await seen.saw("user has called");
      release();
      assert.deepEqual((await Promise.all([first, second])).map(({ json }) => json), [[[]], [[]]]);
    },
  "a call that its own host serves reaches each function on its key at once, and the first reply wins":
    async () => {
      const { ids, peer, seen } = await callScene();
      const gates = ["left", "right"].map((name) => seen.hold(name));
      const calls = [[{ exchange: "warren", routingKey: "both" }, {}]];
      const reply = peer.call("front", { id: "asks both", calls });
      await Promise.all([seen.saw("left"), seen.saw("right")]);
      gates[1]();
      assert.match((await reply).json[0], /^[\da-f-]{36}$/);
      gates[0]();
      await until("both to end", () => seen.of("left")[0].ended < Infinity);
      assert.deepEqual(ids("(left|right)").sort(), ["left", "right"]);
    },
});
