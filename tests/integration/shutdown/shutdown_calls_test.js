// A host that is stopping serves the calls that its running functions make, and nothing else.

import assert from "node:assert/strict";
import { consumersOf } from "../../support/controls.js";
import { together } from "../../support/function_source.js";
import { functions, numberOf, sendNumbered, upTo } from "../../support/numbered.js";
import { scene } from "../../support/scene.js";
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

Deno.test("at SIGTERM no new message starts, and every started one finishes,", async (t) => {
  await using seen = witness();
  const sources = Object.entries(BUSY).map(([name, plan]) => [
    name,
    seen.source(`{ concurrency: ${SLOTS}, timeout: "5m", ${plan.config ?? ""} }`, handler(plan)),
  ]);
  await using it = await scene(functions({
    ...Object.fromEntries(sources),
    third: seen.source(`{ routingKey: "third" }`, handler({})),
  }));
  const { peer, host } = it;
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

  const wereOrderly = (...names) => async () => {
    for (const name of names) {
      const started = startedOf(name);
      const ran = seen.of(new RegExp(`^${name} `)).map(numberOf);
      assert.equal(ran.length, started.length, `${name} started ${ran.length} events`);
      assert.equal(await peer.depth(`${name}.out`), started.length);
      const results = [];
      for (const _ of started) results.push(numberOf((await peer.take(`${name}.out`)).json));
      assert.deepEqual(results.sort(), started);
      // An ordered function's messages may wait in a queue of Warren's.
      const queues = (await it.vhost.queues())
        .filter((queue) => [name, `warren.held.${name}`].includes(queue.name));
      const left = queues.reduce((sum, { messages }) => sum + messages, 0);
      assert.equal(left, BACKLOG - started.length, `${name} has ${left} messages left`);
    }
  };
  await together(t, {
    "when two functions call a third through an exchange": wereOrderly("first", "second"),
    "when they call each other by name": wereOrderly("users", "orders"),
    "when the callee has a backlog": wereOrderly("to_crowded", "crowded"),
    "when the callee is ordered": wereOrderly("to_ordered", "ordered"),
    "when the call was already waiting for a slot": wereOrderly("to_awaited", "awaited"),
    "when the call was already waiting for its key": wereOrderly("to_queued", "queued"),
  });
  await t.step("and the host exits with 0", () => assert.equal(code, 0));
});
