// A function's consumer is closed and opened again for a pause, an edit or a rate limit.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { times } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const QUORUM = `queue: { type: "quorum" }, timeout: "5m"`;
const ordered = (concurrency) => `${QUORUM}, orderBy: () => "one", concurrency: ${concurrency}`;
const upTo = (count) => [...Array(count).keys()];

const intakeScene = shared(async (use) => {
  const seen = use(witness());
  const configs = {
    single: `concurrency: 1, timeout: "5m"`,
    wide: ordered(64),
    narrowed: ordered(32),
    slow: `rateLimit: { limit: 1, per: "1s" }, timeout: "5m"`,
    everyone: `broadcast: true, queue: { arguments: { "x-expires": 15_000 } }`,
  };
  const source = (config) => seen.source(`{ ${config} }`);
  const files = Object.entries(configs).map((
    [name, config],
  ) => [`functions/${name}.js`, source(config)]);
  const fixture = use(
    await scene(Object.fromEntries(files), {
      env: { WARREN_TOKEN: "a-token-for-tests" },
    }),
  );
  const { host, peer } = fixture;
  const origin = await host.admin();
  const tell = async (name, what) => {
    const response = await fetch(`${origin}/api/${what}?name=${name}`, {
      method: "POST",
      headers: { authorization: "Bearer a-token-for-tests" },
    });
    assert.equal(response.status, 200, await response.text());
  };
  const send = (name, count) => times(count, (n) => peer.send(name, { id: `${name} ${n}` }));
  const runs = (name) => seen.of(new RegExp(`^${name} `));
  const numbers = (name) => runs(name).map(({ id }) => Number(id.split(" ")[1]));
  const holds = (name, ready) =>
    until(`${ready} left in ${name}`, async () => await peer.depth(name) === ready);
  return { ...fixture, seen, source, tell, send, runs, numbers, holds };
});

concurrentTests({
  "a consumer that is opened again counts the calls that are still running against concurrency":
    async () => {
      const { holds, runs, seen, send, tell } = await intakeScene();
      const release = seen.hold("single 0");
      await send("single", 2);
      await seen.saw("single 0");
      await tell("single", "pause");
      await tell("single", "resume");
      await holds("single", 0);
      release();
      const second = await seen.saw("single 1");
      assert.ok(runs("single")[0].ended < second.began);
    },
  "a consumer that is opened again keeps a quorum queue's order, though many acks were on their way":
    async () => {
      const { holds, numbers, seen, send, tell } = await intakeScene();
      const release = seen.hold("wide 40");
      await send("wide", 120);
      await seen.saw("wide 40");
      await holds("wide", 120 - 40 - 64);
      await tell("wide", "pause");
      release();
      await tell("wide", "resume");
      await seen.saw("wide 119");
      assert.deepEqual([...new Set(numbers("wide"))], upTo(120));
    },
  "a consumer that is opened again keeps that order after concurrency is lowered": async () => {
    const { holds, host, numbers, project, seen, send, source, tell } = await intakeScene();
    const [first, second] = [0, 2].map((n) => seen.hold(`narrowed ${n}`));
    await send("narrowed", 40);
    await seen.saw("narrowed 0");
    await holds("narrowed", 8);
    project.write("functions/narrowed.js", source(ordered(4)));
    await host.logged({ function: "narrowed", event: "reloaded" });
    first();
    await seen.saw("narrowed 2");
    await tell("narrowed", "pause");
    second();
    await tell("narrowed", "resume");
    await seen.saw("narrowed 39");
    assert.deepEqual([...new Set(numbers("narrowed"))], upTo(40));
  },
  "a consumer that is opened again does not wait for a slow call under a rate limit": async () => {
    const { runs, seen, send } = await intakeScene();
    seen.hold("slow 0");
    await send("slow", 40);
    await until("more than one hold's worth", () => runs("slow").length > 14);
  },
  "a consumer that is opened again finds a broadcast's backlog after a pause longer than its queue's expiry":
    async () => {
      const { peer, seen, tell } = await intakeScene();
      await tell("everyone", "pause");
      await peer.send(["warren", "everyone"], { id: "everyone 0" });
      await sleep(22_000);
      await tell("everyone", "resume");
      await seen.saw("everyone 0");
    },
});
