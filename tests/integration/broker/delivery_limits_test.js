// A quorum queue drops a message that has come back too often, whether or not it ever ran.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { consumersOf, CONTROLLED, limitDeliveries, tell } from "../../support/controls.js";
import { allOf, functions, sendNumbered, upTo } from "../../support/numbered.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const DELIVER = 0x003c003c;
const CONCURRENCY = 32;

// It ignores ctx.signal, so a run keeps its slot after its channel has gone.
const HANDLER = `async ({ id }, ctx) => {
  await report(id, ctx);
  ctx.publish("done", { id, attempt: ctx.attempt });
}`;

const quorum = (args = {}) => ({ queue: { type: "quorum", arguments: args }, timeout: "5m" });

/** A host behind a proxy, with a function for each of `configs`. `limit` is a catch-all policy. */
async function proxiedScene(configs, limit) {
  await using cleanup = new AsyncDisposableStack();
  const seen = cleanup.use(witness());
  const sources = Object.entries(configs)
    .map(([name, config]) => [name, seen.source(JSON.stringify(config), HANDLER)]);
  const files = functions({ ...Object.fromEntries(sources), ping: "export default () => {};" });
  const fixture = cleanup.use(await scene(files, { start: false }));
  const { peer, vhost } = fixture;
  if (limit !== undefined) await limitDeliveries(vhost, ".*", limit);
  const done = await peer.collect("done");

  let deliveries = 0;
  const intercept = () => ({ payload }) => {
    if (payload.readUInt32BE() === DELIVER && !payload.includes("ping")) deliveries++;
  };
  const network = cleanup.use(await proxy(vhost, { intercept }));
  const host = await fixture.startHost({ url: network.url, env: CONTROLLED });

  /** Waits until the host has answered three calls in a row with no other delivery between. */
  const quiet = () =>
    until("the deliveries to end", async () => {
      const before = deliveries;
      for (let calls = 0; calls < 3; calls++) await peer.call("ping");
      return deliveries === before;
    });
  const finished = async (name, count) => {
    const results = () => done.map(({ json }) => json).filter(({ id }) => id.startsWith(name));
    await allOf(name, count, results);
    assert.deepEqual(results().filter(({ attempt }) => attempt !== 1), []);
  };
  /** Sends `count` messages and fills every slot, for as long as `upset` takes. */
  const survives = async (name, count, upset) => {
    const gates = upTo(CONCURRENCY).map((n) => seen.hold(`${name} ${n}`));
    await sendNumbered(peer, name, count);
    await seen.saw(new RegExp(`^${name} `), CONCURRENCY);
    await upset();
    for (const release of gates) release();
    await finished(name, count);
  };

  const owned = cleanup.move();
  return {
    peer,
    host,
    finished,
    cuts: (name, count) =>
      survives(name, CONCURRENCY, async () => {
        for (let cut = 1; cut <= count; cut++) {
          network.cut();
          await host.logged({ message: /Connected to/ }, cut + 1);
          await peer.call("ping");
          await consumersOf(peer, name, 1);
          await quiet();
        }
      }),
    pauses: (name, count) =>
      survives(name, 2 * CONCURRENCY, async () => {
        for (let pause = 0; pause < count; pause++) {
          await tell(host, "pause", name);
          await quiet();
          await tell(host, "resume", name);
          await until("the host to take the rest", async () => await peer.depth(name) === 0);
          await quiet();
        }
      }),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

async function cutsUnder(config, limit) {
  await using fixture = await proxiedScene({ cut: config }, limit);
  await fixture.cuts("cut", 4);
}

const pauseScenes = shared(async (use) => {
  const stated = use(
    await proxiedScene({
      three: quorum({ "x-delivery-limit": 3 }),
      zero: quorum({ "x-delivery-limit": 0 }),
      unstated: quorum(),
    }),
  );
  const strict = use(
    await proxiedScene({
      paused: quorum(),
      everyone: { ...quorum({ "x-expires": 15_000 }), broadcast: true },
    }, 1),
  );
  return { stated, strict };
});

concurrentTests({
  "no message is lost to a delivery limit at four cuts, with x-delivery-limit 3": () =>
    cutsUnder(quorum({ "x-delivery-limit": 3 })),
  "no message is lost to a delivery limit at four cuts, under a catch-all policy of 3": () =>
    cutsUnder(quorum(), 3),
  "no message is lost to a delivery limit at four cuts, under a catch-all policy of 1": () =>
    cutsUnder(quorum(), 1),
  "no message is lost to a delivery limit at five pauses, with x-delivery-limit 3": async () => {
    const { stated } = await pauseScenes();
    await stated.pauses("three", 5);
  },
  "no message is lost to a delivery limit at two pauses, with x-delivery-limit 0": async () => {
    const { stated } = await pauseScenes();
    await stated.pauses("zero", 2);
  },
  "no message is lost to a delivery limit at 22 pauses, with the broker's default limit":
    async () => {
      const { stated } = await pauseScenes();
      await stated.pauses("unstated", 22);
    },
  "no message is lost to a delivery limit at five pauses, under a catch-all policy of 1":
    async () => {
      const { strict } = await pauseScenes();
      await strict.pauses("paused", 5);
    },
  "no message is lost to a delivery limit while the host keeps a paused broadcast's queue from expiring":
    async () => {
      const { strict } = await pauseScenes();
      const { host, peer, finished } = strict;
      await tell(host, "pause", "everyone");
      for (const n of upTo(3)) await peer.send(["warren", "everyone"], { id: `everyone ${n}` });
      // Longer than the queue's expiry, so the host has had to renew it several times.
      await sleep(22_000);
      await tell(host, "resume", "everyone");
      await finished("everyone", 3);
    },
});
