// Functions whose every slot waits for the other.

import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source } from "../../support/function_source.js";
import { allOf, functions, sendNumbered, upTo } from "../../support/numbered.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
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

const backlogScene = shared(async (use) => {
  const seen = use(witness());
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
  const fixture = use(
    await scene(
      functions({ ...callers, east: publishing("west"), west: publishing("east") }),
      { start: false },
    ),
  );
  const { peer } = fixture;
  const done = await peer.collect("done");
  for (const name of Object.keys(callers)) {
    await peer.channel.assertQueue(name);
    await sendNumbered(peer, name, BACKLOG);
  }
  const host = await fixture.startHost();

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
  return { ...fixture, seen, finish };
});

concurrentTests({
  "two functions finish their backlogs, with no attempt spent, when they call each other by name":
    async () => {
      const { finish } = await backlogScene();
      await finish(["users", "orders"], BACKLOG);
    },
  "two functions finish their backlogs, with no attempt spent, when they call each other through an exchange":
    async () => {
      const { finish } = await backlogScene();
      await finish(["left", "right"], BACKLOG);
    },
  "two functions finish their backlogs, with no attempt spent, when they call each other and have one slot each":
    async () => {
      const { finish } = await backlogScene();
      await finish(["one", "other"], BACKLOG);
    },
  "two functions finish their backlogs, with no attempt spent, when they publish to each other's full queues":
    async () => {
      const { finish, peer, seen } = await backlogScene();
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
