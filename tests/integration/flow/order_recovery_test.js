// An ordered function's messages keep their order, and their lives, however they go back.

import assert from "node:assert/strict";
import { brokerMajor } from "../../support/broker.js";
import { cluster } from "../../support/cluster.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { consumersOf, limitDeliveries } from "../../support/controls.js";
import { startHost } from "../../support/host.js";
import { allOf, functions, numberOf, sendNumbered, upTo } from "../../support/numbered.js";
import { peer as connect } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const COUNT = 30;
const PING = "export default () => {};";

// An id is "<queue> <key> <number>".
const ORDER = `orderBy: ({ id }) => id.split(" ")[1]`;
const config = (more = ORDER, args = {}) =>
  `{ queue: { type: "quorum", arguments: ${JSON.stringify(args)} }, timeout: "5m", ${more} }`;

/** After a kill, what was not acked runs again. So a run may go back, but never skip ahead. */
function assertNoneOvertook(runs) {
  const numbers = runs.map(numberOf);
  const skips = numbers.some((number, index) => number > (numbers[index - 1] ?? -1) + 1);
  assert.ok(!skips, `Out of order: ${numbers}`);
}

/**
 * Ends four hosts with `signal` while one slow key has a backlog. Each of `configs` gives the config
 * for the nth host. A policy limits the queues that match `limited` to three deliveries.
 */
async function restarts(signal, limited, configs) {
  await using seen = witness();
  await using fixture = await scene(functions({ ping: PING }), { start: false });
  const { peer } = fixture;
  await limitDeliveries(fixture.vhost, limited, 3);
  const names = Object.keys(configs);
  const runs = (name, key = "slow") => seen.of(new RegExp(`^${name} ${key} `));

  for (const round of upTo(5)) {
    const next = names.map((name) => `${name} slow ${new Set(runs(name).map(numberOf)).size}`);
    const gates = next.map(seen.hold);
    for (const name of names) {
      fixture.project.write(`functions/${name}.js`, seen.source(configs[name](round)));
    }
    const host = await fixture.startHost();
    if (round === 0) {
      for (const name of names) await sendNumbered(peer, name, COUNT, `${name} slow`);
    }
    await Promise.all(next.map((id) => seen.saw(id)));
    for (const name of names) assertNoneOvertook(runs(name));

    if (round < 4) {
      host.signal(signal);
      await (signal === "SIGKILL" ? host.exited : consumersOf(peer, "ping", 0));
    } else {
      for (const name of names) await sendNumbered(peer, name, 3, `${name} other`);
      await Promise.all(names.map((name) => seen.saw(`${name} other 2`)));
    }
    for (const release of gates) release();
    if (round < 4 && signal === "SIGTERM") assert.equal((await host.exited).code, 0);
  }

  for (const name of names) {
    await allOf(name, COUNT, () => runs(name));
    assert.deepEqual(runs(name, "other").map(numberOf), upTo(3));
    if (signal === "SIGKILL") assertNoneOvertook(runs(name));
    else assert.deepEqual(runs(name).map(numberOf), upTo(COUNT));
    assert.deepEqual(runs(name).filter(({ attempt }) => attempt !== 1), []);
  }
}

async function orderRemoved() {
  await using seen = witness();
  const names = ["edited", "redeployed"];
  const write = (name, more) =>
    fixture.project.write(`functions/${name}.js`, seen.source(config(more)));
  await using fixture = await scene(functions({ ping: PING }), { start: false });
  await limitDeliveries(fixture.vhost, ".*", 3);
  const runs = (name) => seen.of(new RegExp(`^${name} `));

  // The second host gets what the first gave back, and is killed with that in hand.
  for (const name of names) write(name, ORDER);
  let host;
  for (const round of [1, 2]) {
    await host?.kill();
    for (const name of names) seen.hold(`${name} slow 0`);
    host = await fixture.startHost();
    for (const name of names) {
      if (round === 1) await sendNumbered(fixture.peer, name, COUNT, `${name} slow`);
      await seen.saw(`${name} slow 0`, round);
    }
    await fixture.peer.call("ping");
  }
  await host.kill();

  write("redeployed", "");
  const release = seen.hold("edited slow 0");
  host = await fixture.startHost();
  await seen.saw("edited slow 0", 3);
  write("edited", "");
  await host.logged({ function: "edited", event: "reloaded" });
  release();
  for (const name of names) await allOf(name, COUNT, () => runs(name));
}

async function targetNotLoaded() {
  await using seen = witness();
  const retry = "retry: { attempts: 1000, delay: 100, factor: 1 }";
  const handler = `({ id }, { name, publish }) => {
    if (id.endsWith(" 0")) publish("late", { id });
    publish(name + ".out", { id });
  }`;
  const sources = {
    plain: seen.source(`{ ${ORDER}, ${retry} }`, handler),
    once: seen.source(`{ ${ORDER}, ${retry}, idempotency: { key: ({ id }) => id } }`, handler),
  };
  await using fixture = await scene(functions({ ...sources, late: `throw new Error("Not yet");` }));
  const results = [];
  for (const name of Object.keys(sources)) {
    results.push(await fixture.peer.collect(`${name}.out`));
    await sendNumbered(fixture.peer, name, 3, `${name} key`);
    await fixture.host.logged({ function: name, event: "retry", code: "unroutable" }, 2);
  }
  fixture.project.write("functions/late.js", seen.source("{}"));
  await until(
    () => `the results, after:\n${fixture.host.output().slice(-3000)}`,
    () => results.every(({ length }) => length >= 3),
  );
  for (const sent of results) assert.deepEqual(sent.map(({ json }) => numberOf(json)), upTo(3));
  await seen.saw(/ key 0$/, 2);
}

const same = () => config();
const varied = (round) => config(`${ORDER}, concurrency: ${[32, 4, 16, 2, 64][round]}`);

concurrentTests({
  "an ordered function loses and reorders nothing at four restarts, under a policy of 3, or none and another concurrency each time":
    async () => {
      const unlimited = await brokerMajor() >= 4 &&
        { unlimited: () => config(ORDER, { "x-delivery-limit": -1 }) };
      await restarts("SIGTERM", "^limited$", { limited: same, varied, ...unlimited });
    },
  "an ordered function loses and reorders nothing at four restarts, under a catch-all policy of 3":
    () => restarts("SIGTERM", ".*", { same }),
  "an ordered function loses and reorders nothing at four kills, under a catch-all policy of 3":
    () => restarts("SIGKILL", ".*", { same, varied }),
  "an ordered function loses and reorders nothing when it publishes to a function that has not loaded":
    targetNotLoaded,
  "what an ordered function held still runs once orderBy is removed": orderRemoved,
});

Deno.test("an ordered function resumes, in order, after its host's node is killed", async () => {
  await using brokers = await cluster();
  const [own, leader] = brokers.nodes;
  await using seen = witness();
  await using peer = await connect(leader.url);
  // A queue's first leader is the node that it is declared on.
  await peer.channel.assertQueue("f", { arguments: { "x-queue-type": "quorum" } });
  await using files = await project(functions({ f: seen.source(config()) }));
  await using host = await startHost(files, brokers.url);
  const runs = (key) => seen.of(new RegExp(`^f ${key} `));

  const release = seen.hold("f before 2");
  await sendNumbered(peer, "f", COUNT, "f before");
  await seen.saw("f before 2");
  await own.kill();
  await host.logged({ message: /Connected to/ }, 2);
  release();
  await allOf("f", COUNT, () => runs("before"));
  assertNoneOvertook(runs("before"));
  await host.logged({ function: "f", event: "standby", message: /node that is down/ });

  // Only now, since the broker itself may reorder a backlog as the node returns.
  await own.start();
  await sendNumbered(peer, "f", COUNT, "f after");
  await allOf("f", COUNT, () => runs("after"));
  assertNoneOvertook(runs("after"));
});
