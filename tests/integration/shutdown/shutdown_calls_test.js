// A host that is stopping serves the calls that its running functions make, and nothing else.

import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { consumersOf } from "../../support/controls.js";
import { functions, numberOf, sendNumbered, upTo } from "../../support/numbered.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { witness } from "../../support/witness.js";

const [SLOTS, BACKLOG] = [4, 100];

const BY_KEY = { exchange: "warren", routingKey: "third" };
const ORDERED = { config: `orderBy: () => "one"`, running: 1 };

/** Each has a backlog, and `running` events under way at the signal. `early` calls before it. */
const BUSY = {
  first: { calls: BY_KEY, config: `routingKey: "first"` },
  second: { calls: BY_KEY, config: `routingKey: "second"` },
  users: { calls: "orders" },
  orders: { calls: "users" },
  to_crowded: { calls: "crowded" },
  crowded: {},
  to_ordered: { calls: "ordered" },
  ordered: ORDERED,
  to_awaited: { calls: "awaited", early: true },
  awaited: {},
  to_queued: { calls: "queued", early: true },
  queued: ORDERED,
};

const handler = ({ calls, early = false }) =>
  `async ({ id, nested }, ctx) => {
    if (nested) return id;
    const target = ${JSON.stringify(calls)};
    const call = () => target ? ctx.call(target, { id, nested: true }) : id;
    const made = ${early} && call();
    await report(id, ctx);
    ctx.publish(ctx.name + ".out", { id: await (made || call()) });
  }`;

/** A host that got SIGTERM while each of `BUSY` was at work, and has exited. */
const stoppedScene = shared(async (use) => {
  const seen = use(witness());
  const sources = Object.entries(BUSY).map(([name, plan]) => [
    name,
    seen.source(`{ concurrency: ${SLOTS}, timeout: "5m", ${plan.config ?? ""} }`, handler(plan)),
  ]);
  const fixture = use(
    await scene(functions({
      ...Object.fromEntries(sources),
      third: seen.source(`{ routingKey: "third" }`, handler({})),
    })),
  );
  const { peer, host } = fixture;
  const startedOf = (name) => upTo(BUSY[name].running ?? SLOTS);

  const gates = [];
  const occupy = async (name) => {
    const ids = startedOf(name).map((n) => `${name} ${n}`);
    gates.push(...ids.map(seen.hold));
    await peer.channel.assertQueue(`${name}.out`);
    await sendNumbered(peer, name, BACKLOG);
    for (const id of ids) await seen.saw(id);
  };
  const names = Object.keys(BUSY);
  // The early calls must find their callees' backlogs there already.
  await Promise.all(names.filter((name) => !BUSY[name].early).map(occupy));
  await Promise.all(names.filter((name) => BUSY[name].early).map(occupy));

  const exited = host.stop();
  await host.logged({ event: "stopping" });
  await consumersOf(peer, "third", 0);
  for (const release of gates) release();
  const { code } = await exited;

  const wereOrderly = async (...names) => {
    for (const name of names) {
      const started = startedOf(name);
      const ran = seen.of(new RegExp(`^${name} `)).map(numberOf);
      assert.equal(ran.length, started.length, `${name} started ${ran.length} events`);
      assert.equal(await peer.depth(`${name}.out`), started.length);
      const results = [];
      for (const _ of started) results.push(numberOf((await peer.take(`${name}.out`)).json));
      assert.deepEqual(results.sort(), started);
      // An ordered function's messages may wait in a queue of Warren's.
      const queues = (await fixture.vhost.queues())
        .filter((queue) => [name, `warren.held.${name}`].includes(queue.name));
      const left = queues.reduce((sum, { messages }) => sum + messages, 0);
      assert.equal(left, BACKLOG - started.length, `${name} has ${left} messages left`);
    }
  };
  return { code, wereOrderly };
});

concurrentTests({
  "at SIGTERM only started messages finish when two functions call a third through an exchange":
    async () => {
      const { wereOrderly } = await stoppedScene();
      await wereOrderly("first", "second");
    },
  "at SIGTERM only started messages finish when they call each other by name": async () => {
    const { wereOrderly } = await stoppedScene();
    await wereOrderly("users", "orders");
  },
  "at SIGTERM only started messages finish when the callee has a backlog": async () => {
    const { wereOrderly } = await stoppedScene();
    await wereOrderly("to_crowded", "crowded");
  },
  "at SIGTERM only started messages finish when the callee is ordered": async () => {
    const { wereOrderly } = await stoppedScene();
    await wereOrderly("to_ordered", "ordered");
  },
  "at SIGTERM only started messages finish when the call was already waiting for a slot":
    async () => {
      const { wereOrderly } = await stoppedScene();
      await wereOrderly("to_awaited", "awaited");
    },
  "at SIGTERM only started messages finish when the call was already waiting for its key":
    async () => {
      const { wereOrderly } = await stoppedScene();
      await wereOrderly("to_queued", "queued");
    },
});

Deno.test("a host that has served nested calls at SIGTERM exits with 0", async () => {
  const { code } = await stoppedScene();
  await assert.equal(code, 0);
});
