import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { times } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const TYPES = ["classic", "quorum"];

const numbers = (runs) => runs.map(({ id }) => Number(id.split(" ")[2]));
const upTo = (count, from = 0) => [...Array(count).keys()].slice(from);

const orderedScene = shared(async (use) => {
  const seen = use(witness());
  // An id is "<queue> <key> <number>". The key function can be made to stall or crash too.
  const source = (type, { concurrency = 8, version = 1 } = {}) =>
    seen.source(
      `{
        queue: { type: "${type}" }, concurrency: ${concurrency}, retry: { attempts: 3, delay: 30 },
        orderBy: async ({ id, ask }, ctx) => (ask && await report("key of " + id, ctx), id.split(" ")[1]),
      }`,
      `({ id }, ctx) => report(id, ctx, { version: ${version} })`,
    );
  const fixture = use(
    await scene(
      Object.fromEntries(TYPES.map((type) => [`functions/${type}.js`, source(type)])),
      { start: false },
    ),
  );
  const { peer } = fixture;
  // The living hosts, oldest first. The oldest is the active one.
  const hosts = [];
  const twoHosts = async () => {
    while (hosts.length < 2) hosts.push(await fixture.startHost());
    return [...hosts];
  };
  await twoHosts();

  const send = (queue, key, count, more) =>
    times(count, (n) => peer.send(queue, { id: `${queue} ${key} ${n}`, ...more }));
  /** The key's runs, once its last message has run. Fails if any two overlapped. */
  const runsOf = async (queue, key, count, killed) => {
    await seen.saw(`${queue} ${key} ${count - 1}`);
    const runs = seen.of(new RegExp(`^${queue} ${key} `));
    for (const [n, run] of runs.slice(1).entries()) {
      assert.ok(runs[n].ended < run.began || runs[n].host === killed, `${run.id} began too soon`);
    }
    return runs;
  };
  /** Does `upset` while message 2 of 30 runs on each queue, and resolves with each queue's runs. */
  const across = async (key, upset, killed) => {
    const gates = TYPES.map((queue) => seen.hold(`${queue} ${key} 2`));
    await Promise.all(TYPES.map((queue) => send(queue, key, 30)));
    await Promise.all(TYPES.map((queue) => seen.saw(`${queue} ${key} 2`)));
    await upset();
    for (const release of gates) release();
    return await Promise.all(TYPES.map((queue) => runsOf(queue, key, 30, killed)));
  };
  return { ...fixture, seen, source, hosts, twoHosts, send, runsOf, across };
});

function onBoth(name, test) {
  concurrentTests(Object.fromEntries(TYPES.map((type) => [`${name} (${type})`, () => test(type)])));
}

onBoth("with orderBy, one key waits while others run beside it", async (queue) => {
  const { runsOf, seen, send } = await orderedScene();
  const release = seen.hold(`${queue} slow 0`);
  await send(queue, "slow", 3);
  await Promise.all([send(queue, "a", 40), send(queue, "b", 40)]);
  for (const key of ["a", "b"]) assert.deepEqual(numbers(await runsOf(queue, key, 40)), upTo(40));
  assert.deepEqual(seen.of(`${queue} slow 1`), []);
  release();
  assert.deepEqual(numbers(await runsOf(queue, "slow", 3)), upTo(3));
});

onBoth("with orderBy, order holds across a retry, a crash and a dead letter", async (queue) => {
  const { peer, runsOf, seen, send } = await orderedScene();
  seen.hold(`${queue} retry 1`)("throw");
  seen.hold(`${queue} retry 2`)("crash");
  await send(queue, "retry", 4);
  const runs = await runsOf(queue, "retry", 4);
  assert.deepEqual(numbers(runs), [0, 1, 1, 2, 2, 3]);
  assert.equal(runs[2].attempt, 2);

  await times(3, () => seen.hold(`${queue} dead 0`)("throw"));
  await send(queue, "dead", 2);
  assert.equal((await peer.take(`${queue}.dead`)).headers["warren-attempts"], 3);
  assert.deepEqual(numbers(await runsOf(queue, "dead", 2)), [0, 0, 0, 1]);
});

onBoth(
  "with orderBy, a worker that dies while finding a key costs no message its place",
  async (queue) => {
    const { peer, runsOf, seen, send } = await orderedScene();
    // The second death is in a worker of its own, so it counts.
    await times(2, () => seen.hold(`key of ${queue} found 0`)("crash"));
    await send(queue, "found", 1, { ask: true });
    await peer.send(queue, { id: `${queue} found 1` });
    assert.deepEqual(numbers(await runsOf(queue, "found", 2)), [0, 1]);
    assert.equal((await peer.call(queue, { id: "keyless" })).error, "bad_input");
  },
);

Deno.test("order holds across a handover at SIGTERM", async () => {
  const { across, hosts, peer, twoHosts } = await orderedScene();
  const [active, standby] = await twoHosts();
  hosts.shift();
  const all = await across("stop", () => {
    active.stop();
    return until(
      "no consumer",
      async () => (await peer.channel.checkQueue("classic")).consumerCount === 0,
    );
  });
  for (const runs of all) {
    assert.deepEqual(numbers(runs), upTo(30));
    assert.deepEqual([runs[2].host, runs[29].host], [active.pid, standby.pid]);
  }
  assert.equal((await active.exited).code, 0);
});

Deno.test("order holds across a failover at SIGKILL", async () => {
  const { across, hosts, twoHosts } = await orderedScene();
  const [active, standby] = await twoHosts();
  hosts.shift();
  for (const runs of await across("kill", () => active.kill(), active.pid)) {
    // What had run and was not yet acked runs again, from the start and in order.
    const again = numbers(runs.filter(({ host }) => host === standby.pid));
    assert.deepEqual(numbers(runs.slice(0, 3)), upTo(3));
    assert.ok(again[0] <= 2);
    assert.deepEqual(again, upTo(30, again[0]));
  }
});

Deno.test("order holds across a live edit of the code, and then of the concurrency", async () => {
  await using fixture = await orderedScene.take();
  const { across, hosts, project, source } = fixture;
  const [active, standby] = hosts;
  await standby?.stop();
  for (const [version, concurrency] of [[2, 8], [3, 5]]) {
    const all = await across(`edit${version}`, async () => {
      const before = active.find({ event: "reloaded" }).length;
      for (const type of TYPES) {
        project.write(`functions/${type}.js`, source(type, { version, concurrency }));
      }
      await active.logged({ event: "reloaded" }, before + 2);
    });
    for (const runs of all) {
      assert.deepEqual(numbers(runs), upTo(30));
      assert.deepEqual([runs[2].version, runs[29].version], [version - 1, version]);
    }
  }
});
