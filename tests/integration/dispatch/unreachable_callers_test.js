// A request whose reply has nowhere to go, or should not go anywhere.

import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { functions } from "../../support/numbered.js";
import { peer as connect } from "../../support/peer.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const DIRECT = "amq.rabbitmq.reply-to";

/** Gathers the direct replies to what `peer` sends. */
async function directReplies(peer) {
  const replies = [];
  await peer.channel.consume(DIRECT, (reply) => replies.push(reply), { noAck: true });
  return replies;
}

/** The direct reply-to address of a caller that has gone. */
async function formerAddress(url) {
  await using caller = await connect(url);
  await directReplies(caller);
  const { queue } = await caller.channel.assertQueue("", { exclusive: true });
  await caller.send(queue, "", { replyTo: DIRECT });
  return (await caller.take(queue)).properties.replyTo;
}

Deno.test("a direct reply-to request runs once and is answered at max-connections", async () => {
  await using seen = witness();
  await using fixture = await scene(functions({ f: seen.source("{}") }));
  const { peer, vhost } = fixture;
  const replies = await directReplies(peer);
  await vhost.api("PUT", `/vhost-limits/${vhost.name}/max-connections`, { value: 0 });
  await assert.rejects(connect(vhost.url));

  await peer.send("f", { id: "direct" }, { replyTo: DIRECT });
  await until("a reply or a rerun", () => replies.length > 0 || seen.of("direct").length > 1);
  assert.equal(seen.of("direct").length, 1);
  assert.equal((await fixture.host.stop()).code, 0);
  assert.deepEqual([replies.length, await peer.depth("f")], [1, 0]);
});

const goneCallerScene = shared(async (use) => {
  const seen = use(witness());
  const handler = `async ({ id, fails }, ctx) => {
    await report(id, ctx);
    if (fails) throw new Error("No");
    return "result";
  }`;
  const names = ["queue", "key", "exchange", "direct", "acked"];
  const fixture = use(
    await scene(functions({
      ...Object.fromEntries(names.map((name) => [name, seen.source("{}", handler)])),
      event: seen.source("{ reply: false, retry: { attempts: 2, delay: 30 } }", handler),
    })),
  );
  const { peer, vhost } = fixture;
  const gone = {
    queue: "nobody",
    key: "amq.direct/nobody",
    exchange: "nowhere/nobody",
    direct: await formerAddress(vhost.url),
  };

  const isKept = async (name) => {
    const replyTo = gone[name];
    await peer.send(name, { id: name, fails: true }, { replyTo, persistent: true });
    const { json, error, properties } = await peer.take(`${name}.dead`);
    assert.deepEqual([json.id, error, properties.replyTo], [name, "failed", replyTo]);
    assert.equal(seen.of(name).length, 1);
  };
  return { ...fixture, seen, gone, isKept };
});

concurrentTests({
  "a failed persistent request is a dead letter if its reply queue has gone": async () => {
    const { isKept } = await goneCallerScene();
    await isKept("queue");
  },
  "a failed persistent request is a dead letter if no queue is bound to its replyTo": async () => {
    const { isKept } = await goneCallerScene();
    await isKept("key");
  },
  "a failed persistent request is a dead letter if its reply exchange has gone": async () => {
    const { isKept } = await goneCallerScene();
    await isKept("exchange");
  },
  "a failed persistent request is a dead letter if its direct reply-to caller has gone":
    async () => {
      const { isKept } = await goneCallerScene();
      await isKept("direct");
    },
  "a request is an event with reply: false, so it is retried and gets no reply": async () => {
    const { peer, seen } = await goneCallerScene();
    await peer.channel.assertQueue("input");
    await peer.send("event", { id: "event passes" }, { replyTo: "input" });
    await peer.send("event", { id: "event fails", fails: true }, { replyTo: "input" });
    const { headers, properties } = await peer.take("event.dead");
    assert.deepEqual([headers["warren-attempts"], properties.replyTo], [2, "input"]);
    assert.equal(seen.of("event passes").length, 1);
    assert.equal(await peer.depth("input"), 0);
  },
});

Deno.test("a request is just acked if it is transient, succeeds, or has its error heard", async () => {
  await using fixture = await goneCallerScene.take();
  const { gone, host, peer, seen } = fixture;
  const send = (fails, properties) => peer.send("acked", { id: "acked", fails }, properties);
  for (const replyTo of Object.values(gone)) {
    await send(true, { replyTo });
    await send(false, { replyTo, persistent: true });
  }
  const direct = await directReplies(peer);
  await peer.channel.bindQueue(peer.replyQueue, "amq.direct", "somebody");
  for (const replyTo of [peer.replyQueue, "amq.direct/somebody", DIRECT]) {
    await send(true, { replyTo, persistent: true });
  }
  await seen.saw("acked", 11);
  await until("the error replies", () => peer.replies.length === 2 && direct.length === 1);
  assert.equal((await host.stop()).code, 0);
  assert.deepEqual([await peer.depth("acked"), await peer.depth("acked.dead")], [0, 0]);
  assert.equal(seen.of("acked").length, 11);
});
