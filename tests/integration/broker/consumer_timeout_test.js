// A broker takes back a message that goes unacked for too long, whatever the function's timeout.

import assert from "node:assert/strict";
import { isAtLeast, privateBroker } from "../../support/broker.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { startHost } from "../../support/host.js";
import { functions, numberOf, sendNumbered } from "../../support/numbered.js";
import { peer as connect } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { rabbitmq43 } from "../../support/rabbitmq43.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const TIMEOUT = 3000;
const HOUR = 3_600_000;

const config = (type, more = "") =>
  `{ queue: { type: "${type}" }, timeout: "1h", retry: { attempts: 2, delay: 50 }, ${more} }`;

/** Message 0 runs until it is aborted. */
const ENDLESS = `async ({ id }, ctx) => {
  await report(id, ctx);
  if (!id.endsWith(" 0") || ctx.signal.aborted) return;
  await new Promise((resolve) => ctx.signal.onabort = resolve);
}`;

/** Waits for message 0 to become a dead letter, and returns the attempt of each of its runs. */
async function attemptsUntilDead(peer, seen, name, spent) {
  const attempts = () => seen.of(`${name} 0`).map(({ attempt }) => attempt);
  await until(
    () => `a dead letter, after the attempts ${attempts()}`,
    () => peer.depth(`${name}.dead`),
  );
  const { headers, json } = await peer.take(`${name}.dead`);
  assert.deepEqual(
    [json.id, headers["warren-error"], headers["warren-attempts"]],
    [`${name} 0`, "consumer_timeout", spent],
  );
  return attempts();
}

async function spendsAttempts(peer, seen, name) {
  await sendNumbered(peer, name, 1);
  const attempts = await attemptsUntilDead(peer, seen, name, 2);
  // The first cut is how the host learns the broker's timeout, so it is free.
  assert.deepEqual([attempts[0], attempts[1], attempts.at(-1)], [1, 1, 2]);
}

/** Runs `check` on a host whose broker behaves as 4.3 does. */
async function on43(sources, queues, check) {
  await using fixture = await scene(functions(sources), { start: false });
  const plan = { quorum: [], classic: [], timeout: TIMEOUT, ...queues };
  await using newer = await rabbitmq43(fixture.vhost, plan);
  await check({ ...fixture, newer, host: await fixture.startHost({ url: newer.url }) });
}

const shortTimeoutScene = shared(async (use) => {
  const broker = use(
    await privateBroker({
      config: [`consumer_timeout = ${TIMEOUT}`],
      // By default a channel looks for overdue acks once a minute.
      advanced: { channel_tick_interval: 200 },
    }),
  );
  const peer = use(await connect(broker.url));
  const seen = use(witness());

  const files = use(
    await project(functions({
      classic: seen.source(config("classic"), ENDLESS),
      quorum: seen.source(config("quorum"), ENDLESS),
      ordered: seen.source(config("quorum", `orderBy: () => "one"`), ENDLESS),
    })),
  );
  use(await startHost(files, broker.url));
  // From 4.3 the host can raise the timeout, so no run outlasts it.
  const canBeRaised = await isAtLeast("4.3", broker.url);
  return { peer, seen, canBeRaised };
});

concurrentTests({
  "a run that outlasts consumer_timeout spends an attempt, on a classic queue": async () => {
    const { canBeRaised, peer, seen } = await shortTimeoutScene();
    if (!canBeRaised) await spendsAttempts(peer, seen, "classic");
  },
  "a run that outlasts consumer_timeout spends an attempt, on a quorum queue": async () => {
    const { canBeRaised, peer, seen } = await shortTimeoutScene();
    if (!canBeRaised) await spendsAttempts(peer, seen, "quorum");
  },
  "a run that outlasts consumer_timeout is a dead letter at once if it is ordered, and its key moves on":
    async () => {
      const { canBeRaised, peer, seen } = await shortTimeoutScene();
      if (canBeRaised) return;
      await sendNumbered(peer, "ordered", 3);
      await attemptsUntilDead(peer, seen, "ordered", 1);
      await seen.saw("ordered 2");
      const others = seen.of(/^ordered [12]/);
      // These were delivered with message 0, so the broker can take one back between its run and
      // its ack. It then runs again, in its place.
      const runs = others.map((run) => `${numberOf(run)}, attempt ${run.attempt}`);
      assert.deepEqual([...new Set(runs)], ["1, attempt 1", "2, attempt 1"]);
      assert.deepEqual(runs, runs.toSorted());
      assert.ok(seen.of("ordered 0").at(-1).began < others[0].began);
      assert.equal(await peer.depth("ordered.dead"), 0);
    },
  "a run that outlasts consumer_timeout is aborted by the cancel that 4.3 sends, and publishes nothing":
    async () => {
      const { seen } = await shortTimeoutScene();
      const handler = `async ({ id }, ctx) => {
        ctx.publish("out", { again: ctx.message.redelivered });
        ctx.signal.onabort = () => ctx.log.info("aborted");
        await report(id, ctx);
      }`;
      const sources = { stale: seen.source(config("quorum"), handler) };
      return on43(sources, { quorum: ["stale"] }, async ({ peer, host }) => {
        await peer.channel.assertQueue("out");
        const release = seen.hold("stale 0");
        await sendNumbered(peer, "stale", 1);
        const aborted = () => host.find({ message: "aborted" }).length > 0;
        await until("the cancel", () => aborted() || seen.of("stale 0").length > 1);
        release();
        assert.deepEqual((await peer.take("out")).json, { again: true });
        assert.equal((await host.stop()).code, 0);
        assert.equal(await peer.depth("out"), 0);
        assert.ok(aborted());
      });
    },
  "a run that outlasts consumer_timeout is allowed for by x-consumer-timeout, wherever the broker takes that":
    async () => {
      const { seen } = await shortTimeoutScene();
      const sources = {
        takes: seen.source(config("quorum")),
        refuses: seen.source(config("classic")),
      };
      return on43(sources, { classic: ["refuses"] }, async ({ peer, host, newer }) => {
        for (const id of Object.keys(sources)) {
          assert.equal((await peer.call(id, { id })).error, undefined);
        }
        const asked = (name) =>
          newer.consumes.filter(({ queue }) => queue === name).map(({ timeout }) => timeout);
        assert.ok(asked("takes").every((timeout) => timeout > HOUR), `${asked("takes")[0]} ms`);
        assert.equal(asked("refuses").at(-1), undefined);
        assert.deepEqual(host.find({ level: /warn|error/ }), []);
      });
    },
});
