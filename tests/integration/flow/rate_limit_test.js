import assert from "node:assert/strict";
import { privateBroker } from "../../support/broker.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { times } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { peer as connect } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { shared } from "../../support/shared.js";
import { sharedStore } from "../../support/stores.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

/** Two hosts, and a broker with a short consumer timeout. */
const limitScene = shared(async (use) => {
  const seen = use(witness());
  const broker = use(
    await privateBroker({
      config: ["consumer_timeout = 14000"],
      advanced: { channel_tick_interval: 200 },
    }),
  );
  const configs = {
    shared: `rateLimit: { limit: 50, per: "1s", burst: 5 }`,
    // All 34 are prefetched at once, and the last token comes after 16.5 s.
    long: `rateLimit: { limit: 2, per: "1s", burst: 1 }, queue: { type: "quorum" }`,
    hourly: `rateLimit: { limit: 2, per: "1h" }, queue: { type: "quorum" }`,
    // Each hand-back counts as a delivery, and this queue drops a message after three.
    strict:
      `rateLimit: { limit: 1, per: "1h" }, queue: { type: "quorum", arguments: { "x-delivery-limit": 2 } }`,
    batched: `rateLimit: { limit: 1, per: "1h" }, batch: { size: 5, wait: "5m" }`,
    sparse: `rateLimit: { limit: 1, per: "11s" }`,
    gone: `rateLimit: { limit: 1, per: "1h" }`,
    route: `rateLimit: { limit: 1, per: "1h" }, http: "POST /route"`,
    queued: `rateLimit: { limit: 1, per: "1h" }, http: "POST /queued"`,
  };
  const handlers = { batched: "async (inputs) => void await report(inputs[0].id, {})" };
  const source = (name, config = configs[name]) => seen.source(`{ ${config} }`, handlers[name]);
  const files = use(
    await project(
      Object.fromEntries(
        Object.keys(configs).map((name) => [`functions/${name}.js`, source(name)]),
      ),
    ),
  );
  const store = await sharedStore(use);
  const hosts = await times(2, async () => use(await startHost(files, broker.url, store)));
  const peer = use(await connect(broker.url));
  const send = (id, count) => times(count, (n) => peer.send(id, { id, n }));
  const rests = (queue, count) =>
    until(`${count} in ${queue}, and no consumer`, async () => {
      const { messageCount, consumerCount } = await peer.channel.checkQueue(queue);
      return messageCount === count && consumerCount === 0;
    });
  const { origin } = await hosts[0].logged({ event: "gateway" });
  const post = async (id, wait) => {
    const response = await fetch(`${origin}/${id}`, {
      ...{ method: "POST", body: JSON.stringify({ id }) },
      headers: { prefer: `wait=${wait}` },
    });
    await response.body.cancel();
    return [response.status, Math.round(response.headers.get("retry-after") / 600)];
  };
  return { seen, broker, configs, source, files, hosts, send, rests, post };
});

concurrentTests({
  "under a rate limit, one bucket serves both hosts": async () => {
    const { seen, send } = await limitScene();
    const began = Date.now();
    await send("shared", 100);
    await seen.saw("shared", 100);
    const starts = seen.of("shared").map(({ at }) => at - began).sort((a, b) => a - b);
    assert.deepEqual(starts.filter((at, n) => n + 1 > 5 + (at + 1) / 20), []);
    assert.equal(new Set(seen.of("shared").map(({ host }) => host)).size, 2);
  },
  "under a rate limit, a backlog is never held until the consumer timeout, nor charged":
    async () => {
      const { hosts, seen, send } = await limitScene();
      await send("long", 34);
      await seen.saw("long", 34);
      assert.deepEqual(seen.of("long").map(({ attempt }) => attempt), Array(34).fill(1));
      assert.deepEqual(hosts.flatMap((host) => host.find({ message: /interrupted/ })), []);
    },
  "under a rate limit, the excess stays in the queue, until an edit raises the limit": async () => {
    const { files, rests, seen, send, source } = await limitScene();
    await send("hourly", 50);
    await seen.saw("hourly", 2);
    await rests("hourly", 48);
    assert.equal(seen.of("hourly").length, 2);
    const raised = `rateLimit: { limit: 500, per: "1s" }, queue: { type: "quorum" }`;
    files.write("functions/hourly.js", source("hourly", raised));
    await seen.saw("hourly", 50);
    assert.ok(seen.of("hourly").every(({ attempt }) => attempt === 1));
  },
  "under a rate limit, being handed back again and again loses nothing to a delivery limit":
    async () => {
      const { configs, files, hosts, rests, seen, send, source } = await limitScene();
      await send("strict", 6);
      const edit = (limit) =>
        files.write(
          "functions/strict.js",
          source("strict", configs.strict.replace("limit: 1", `limit: ${limit}`)),
        );
      await rests("strict", 5);
      for (const limit of [2, 3, 4]) {
        edit(limit);
        for (const host of hosts) {
          await host.logged({ event: "reloaded", function: "strict" }, limit - 1);
        }
        await rests("strict", 5);
      }
      edit(1e9);
      await seen.saw("strict", 6);
    },
  "under a rate limit, a message that has its token runs, though the intake closes around its batch":
    async () => {
      const { rests, seen, send } = await limitScene();
      await send("batched", 6);
      await seen.saw("batched");
      await rests("batched", 5);
    },
  "under a rate limit, a call that is still running does not hold up the next token": async () => {
    const { seen, send } = await limitScene();
    const release = seen.hold("sparse");
    await send("sparse", 6);
    const [first, second] = [await seen.saw("sparse"), await seen.saw("sparse", 2)];
    assert.ok(second.began < first.ended);
    release();
  },
  "under a rate limit, a throttled function declares its deleted queue again": async () => {
    const { broker, rests, send } = await limitScene();
    await send("gone", 6);
    await rests("gone", 5);
    await using other = await connect(broker.url);
    await other.channel.deleteQueue("gone");
    await until("the queue", async () => {
      const channel = await other.connection.createChannel();
      return await channel.on("error", () => {}).checkQueue("gone").catch(() => false);
    });
  },
  "under a rate limit, the gateway answers 429 at once if the next token would be too late":
    async () => {
      const { post } = await limitScene();
      assert.deepEqual(await post("route", 30), [200, 0]);
      assert.deepEqual(await post("route", 30), [429, 6]);
    },
  "under a rate limit, the gateway answers 429 if the request never left the queue": async () => {
    const { post, rests, send } = await limitScene();
    await send("queued", 6);
    await rests("queued", 5);
    assert.deepEqual(await post("queued", 1), [429, 6]);
  },
});
