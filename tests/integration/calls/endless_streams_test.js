// A stream may never end, so nothing else may wait for its end.

import assert from "node:assert/strict";
import { connect } from "warren/client";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { drain, generatorFile } from "../../support/streams.js";
import { until, WAIT_LIMIT } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const FEED = "while (true) { yield 1; await sleep(200); }";
const LIMIT = { timeout: WAIT_LIMIT };

const hookedFile = (seen, config) =>
  `${generatorFile(seen, config)}
  export const onFailure = ({ code }, _, ctx) => report("hook " + code, ctx);`;

const feedScene = shared(async (use) => {
  const seen = use(witness());
  const fixture = use(
    await scene({
      ...checkoutImports(),
      "functions/fused.js": generatorFile(seen, { breaker: { after: 1, wait: 1 } }),
      "functions/crashing.js": generatorFile(seen, {}),
      "functions/hanging.js": hookedFile(seen, { timeout: "2s" }),
      "functions/edited.js": hookedFile(seen, { breaker: true }),
      "functions/single.js": generatorFile(seen, { concurrency: 1 }),
      "functions/outer.js": generatorFile(seen, {}),
    }),
  );
  return { ...fixture, seen, client: use(await connect(fixture.vhost.url)) };
});

concurrentTests({
  "endless stream: as a tripped breaker's probe, it succeeds with its first value": async () => {
    const { client, host } = await feedScene();
    await assert.rejects(client.call("fused", `throw new Error("Down")`), { code: "failed" });
    await host.logged({ function: "fused", event: "tripped" });
    const feed = client.stream("fused", FEED);
    await feed.next();
    assert.deepEqual(await client.call("fused", "yield 2", LIMIT), [2]);
    await feed.return();
  },
  "endless stream: after a crash, it does not keep other calls from running again": async () => {
    const { client, seen } = await feedScene();
    // One more than there are workers for suspects.
    const ids = [..."abcde"].map((letter) => `suspect ${letter}`);
    for (const id of ids) seen.hold(id);
    const feeds = ids.map((id) =>
      client.stream("crashing", `await report("${id}", ctx); ${FEED}`, LIMIT)
    );
    const firsts = Promise.allSettled(feeds.map(async (feed) => (await feed.next()).value));
    await seen.saw(/^suspect/, ids.length);
    const crash = `await report("culprit", ctx)`;
    seen.hold("culprit")("crash");
    assert.deepEqual(await client.call("crashing", crash, LIMIT), []);
    assert.deepEqual(await firsts, ids.map(() => ({ status: "fulfilled", value: 1 })));
    await Promise.all(feeds.map((feed) => feed.return()));
  },
  "endless stream: it does not keep a call that hangs in its worker from failing": async () => {
    const { client, seen } = await feedScene();
    const feed = client.stream("hanging", FEED);
    await feed.next();
    const rest = drain(feed);
    await assert.rejects(client.call("hanging", "await new Promise(() => {})", LIMIT), {
      code: "timeout",
      id: /./,
    });
    assert.equal((await rest).error.code, "timeout");
    assert.equal(seen.of("hook timeout").length, 2);
  },
  "endless stream: a request that was waiting before it began is answered at its deadline":
    async () => {
      const { client, peer, seen } = await feedScene();
      const go = seen.hold("making");
      const inner = JSON.stringify(`await report("making", ctx); ${FEED}`);
      const feed = client.stream("outer", `yield* ctx.stream("single", ${inner})`);
      const first = feed.next();
      await seen.saw("making");
      const headers = { "warren-deadline": Date.now() + 3000 };
      await peer.channel.assertQueue("answers");
      await peer.send("single", "yield 1", { headers, replyTo: "answers" });
      await until("its delivery", async () => await peer.depth("single") === 0);
      go();
      await first;
      assert.equal((await peer.take("answers")).json.error.code, "expired");
      await feed.return();
    },
  "a stream that fails after its consumer was replaced keeps its error, and runs onFailure":
    async () => {
      const { client, host, project, seen } = await feedScene();
      const go = seen.hold("old");
      const values = client.stream("edited", `yield 1; await report("old", ctx)`);
      await values.next();
      project.write("functions/edited.js", hookedFile(seen, { concurrency: 3 }));
      await host.logged({ function: "edited", event: "reloaded" });
      go("throw");
      assert.equal((await drain(values)).error.code, "failed");
      assert.equal(seen.of("hook failed").length, 1);
    },
});
