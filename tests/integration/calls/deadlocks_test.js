// Functions whose every slot waits for the other.

import assert from "node:assert/strict";
import { source, together } from "../../support/function_source.js";
import { allOf, functions, sendNumbered, upTo } from "../../support/numbered.js";
import { scene } from "../../support/scene.js";
import { witness } from "../../support/witness.js";

const BACKLOG = 200;
const [SLOTS, ROOM] = [2, 5];

/** An event calls `target` once. That call calls nothing, so there is no cycle. */
const calling = (target, config) =>
  source(
    `async ({ id, nested }, ctx) => {
      if (nested) return { id, attempt: ctx.attempt };
      const answer = await ctx.call(${JSON.stringify(target)}, { id, nested: true });
      ctx.publish("done", { id, attempt: ctx.attempt, answer });
    }`,
    { timeout: "1h", ...config },
  );

const byKey = (routingKey) => ({ exchange: "warren", routingKey });

Deno.test("two functions with backlogs finish them, with no attempt spent,", async (t) => {
  await using seen = witness();
  const publishing = (target) =>
    seen.source(
      JSON.stringify({
        concurrency: SLOTS,
        queue: { arguments: { "x-max-length": ROOM, "x-overflow": "reject-publish" } },
      }),
      `async ({ id, passed }, ctx) => {
        if (passed) return ctx.publish("done", { id, attempt: ctx.attempt });
        await report(id, ctx);
        ctx.publish("${target}", { id, passed: true });
      }`,
    );
  const callers = {
    users: calling("orders"),
    orders: calling("users"),
    left: calling(byKey("right"), { routingKey: "left" }),
    right: calling(byKey("left"), { routingKey: "right" }),
    one: calling("other", { concurrency: 1 }),
    other: calling("one", { concurrency: 1 }),
  };
  await using it = await scene(
    functions({ ...callers, east: publishing("west"), west: publishing("east") }),
    { start: false },
  );
  const { peer } = it;
  const done = await peer.collect("done");
  for (const name of Object.keys(callers)) {
    await peer.channel.assertQueue(name);
    await sendNumbered(peer, name, BACKLOG);
  }
  const host = await it.startHost();

  const finish = async (names, count) => {
    for (const name of names) {
      const results = () => done.map(({ json }) => json).filter(({ id }) => id.startsWith(name));
      await allOf(name, count, results);
      assert.equal(results().length, count);
      for (const { id, attempt, answer = { id, attempt } } of results()) {
        assert.deepEqual([attempt, answer], [1, { id, attempt: 1 }]);
      }
      assert.deepEqual(host.find({ function: name, event: /retry|dead_letter|error_reply/ }), []);
    }
  };

  await together(t, {
    "when they call each other by name": () => finish(["users", "orders"], BACKLOG),
    "when they call each other through an exchange": () => finish(["left", "right"], BACKLOG),
    "when they call each other and have one slot each": () => finish(["one", "other"], BACKLOG),
    "when they publish to each other's full queues": async () => {
      const names = ["east", "west"];
      const gates = names.flatMap((name) => upTo(SLOTS).map((n) => seen.hold(`${name} ${n}`)));
      for (const name of names) {
        for (const n of upTo(SLOTS + ROOM)) {
          await peer.send(name, { id: `${name} ${n}` });
          if (n < SLOTS) await seen.saw(`${name} ${n}`);
        }
        await assert.rejects(peer.send(name, { id: "one too many" }));
      }
      for (const release of gates) release();
      await finish(names, SLOTS + ROOM);
    },
  });
});
