import assert from "node:assert/strict";
import { isAtLeast, privateBroker } from "../../support/broker.js";
import { startHost } from "../../support/host.js";
import { peer as connect } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const FILES = {
  "functions/echo.js": `export default (text) => text;`,
  "functions/sized.js": `export default ({ size }) => "x".repeat(size);`,
  "functions/renamed.js": `export const config = { queue: "elsewhere" };
    export default (text, { log }) => log.info("got " + text);`,
  "functions/crawl.js": `export const config = {
      concurrency: 1,
      routingKey: "page.*.#",
      queue: { arguments: { "x-max-length": 1, "x-overflow": "reject-publish" } },
    };
    export default (page, { publish }) => {
      if (page !== "root") return publish("crawled", page);
      for (const link of "ab") publish("crawl", link);
      publish({ exchange: "warren", routingKey: "page.c" }, "c");
    };`,
  "functions/wrapped.js": `import { reply } from "warren";
    export default (_, { publish }) => publish("out", reply("a,b", { contentType: "text/csv" }));`,
  "functions/post.js": `
    export const config = { retry: { attempts: 2, delay: 1 } };
    export default async ({ to, size, delay, failFirst, wait }, ctx) => {
      ctx.log.info("ran");
      for (const [index, target] of to.entries()) {
        ctx.publish(target, (ctx.attempt + "." + index).padEnd(size?.[index] ?? 0), { delay });
      }
      if (wait) await ctx.call(wait, "");
      if (failFirst && ctx.attempt === 1) throw new Error("Not this time");
      return "done";
    };`,
};

/** Runs `harm` amid a stream of persistent calls, each of which must get exactly one reply. */
async function amidCalls(peer, harm) {
  const ids = [];
  let over = false;
  const callers = Array.from({ length: 8 }, async () => {
    while (!over) {
      const correlationId = crypto.randomUUID();
      ids.push(correlationId);
      const reply = await peer.call("echo", correlationId, { correlationId, persistent: true });
      assert.equal(reply.text, correlationId);
    }
  });
  await Promise.all([harm().finally(() => over = true), ...callers]);
  await peer.call("echo", "last");
  const answered = Map.groupBy(peer.replies, ({ properties }) => properties.correlationId);
  assert.deepEqual(ids.filter((id) => answered.get(id).length !== 1), []);
}

const publishScene = shared(async (use) => {
  const fixture = use(await scene(FILES, { start: false }));
  const { peer } = fixture;
  const user = await fixture.vhost.addUser({ write: "^(?!forbidden$)" });
  const host = await fixture.startHost({ url: user.url });
  await peer.channel.assertQueue("out");
  await peer.channel.assertExchange("lonely", "topic");
  await peer.channel.assertExchange("forbidden", "topic");
  return { ...fixture, host };
});

Deno.test("ctx.publish is held until the function succeeds, and confirmed before the reply", async () => {
  const { peer } = await publishScene();
  await peer.channel.assertQueue("gate");
  const reply = peer.call("post", { to: ["out"], wait: "gate" });
  const { properties: { replyTo, correlationId } } = await peer.take("gate");
  assert.equal(await peer.depth("out"), 0);
  await peer.send(replyTo, "", { correlationId });
  assert.equal((await reply).json, "done");
  assert.equal(await peer.depth("out"), 1);
  assert.equal((await peer.take("out")).properties.deliveryMode, 2);
});

Deno.test("ctx.publish sends nothing from a failed attempt, and the rest in order", async () => {
  const { peer } = await publishScene();
  await peer.call("post", { to: ["out", "out", "out"], size: [0, 50_000, 0], failFirst: true });
  assert.equal(await peer.depth("out"), 3);
  for (const text of ["2.0", "2.1", "2.2"]) {
    assert.equal((await peer.take("out")).text.trim(), text);
  }
});

Deno.test("ctx.publish takes a function's name for its queue", async () => {
  const { host, peer } = await publishScene();
  await peer.call("post", { to: ["renamed"] });
  await host.logged({ message: "got 1.0" });
});

Deno.test("ctx.publish to an exchange without subscribers is no error", async () => {
  const { peer } = await publishScene();
  const to = [{ exchange: "lonely", routingKey: "k" }];
  assert.equal((await peer.call("post", { to })).json, "done");
});

Deno.test("ctx.publish to a missing target is unroutable, and sends none of the others", async () => {
  const { peer } = await publishScene();
  await amidCalls(peer, async () => {
    for (const target of ["absent", { exchange: "absent" }]) {
      for (const delay of [0, 100]) {
        const reply = await peer.call("post", { to: ["out", target], delay });
        assert.equal(reply.error, "unroutable");
        assert.match(reply.json.error.message, /"absent" does not exist/);
      }
      await peer.send("post", { to: ["out", target] });
      const { error, headers } = await peer.take("post.dead");
      assert.deepEqual([error, headers["warren-attempts"]], ["unroutable", 1]);
    }
    assert.equal(await peer.depth("out"), 0);
  });
});

Deno.test("ctx.publish to a target that was deleted a moment ago is unroutable", async () => {
  const { peer } = await publishScene();
  await peer.channel.assertQueue("brief");
  await peer.call("post", { to: ["brief"] });
  await peer.channel.deleteQueue("brief");
  assert.equal((await peer.call("post", { to: ["brief"] })).error, "unroutable");
});

Deno.test("ctx.publish or a reply without permission hurts no other message", async () => {
  const { peer } = await publishScene();
  await amidCalls(peer, async () => {
    const calls = Array.from(
      { length: 10 },
      () => peer.call("post", { to: [{ exchange: "forbidden" }] }),
    );
    for (const { error, json } of await Promise.all(calls)) {
      assert.equal(error, "unroutable");
      assert.match(json.error.message, /ACCESS_REFUSED/);
    }
    await peer.send("echo", "gone", { replyTo: "absent/key" });
    await peer.send("echo", "refused", { replyTo: "forbidden/key" });
    assert.equal((await peer.take("echo.dead")).text, "refused");
  });
});

Deno.test("ctx.publish to a full queue waits for room, without another run", async () => {
  const { host, peer } = await publishScene();
  const limits = { "x-max-length": 1, "x-overflow": "reject-publish" };
  await peer.channel.assertQueue("full", { arguments: limits });
  await peer.send("full", "first");
  const reply = peer.call("post", { to: ["full"] }, { messageId: "pushy" });
  await host.logged({ message: /Waiting for room/ });
  assert.equal((await peer.call("echo", "meanwhile")).text, "meanwhile");
  assert.equal((await peer.take("full")).text, "first");
  assert.equal((await reply).json, "done");
  assert.equal((await peer.take("full")).text, "1.0");
  assert.equal(host.find({ message: "ran", messageId: "pushy" }).length, 1);
});

Deno.test("ctx.publish to the function's own full queue does not wait for its own slot", async () => {
  const { peer } = await publishScene();
  const crawled = await peer.collect("crawled");
  await peer.send("crawl", "root");
  await until("every link", () => crawled.length === 3);
  assert.deepEqual(crawled.map(({ text }) => text).sort(), ["a", "b", "c"]);
});

Deno.test("ctx.publish refuses a target's unknown key, and a reply() as the value", async () => {
  const { peer } = await publishScene();
  const typo = await peer.call("post", { to: [{ exchange: "lonely", routingkey: "k" }] });
  assert.equal(typo.error, "bad_output");
  assert.match(typo.json.error.message, /no key "routingkey"; use exchange, routingKey/);
  assert.match((await peer.call("wrapped")).json.error.message, /reply\(\) is for a result/);
});

const tightLimitScene = shared(async (use) => {
  const config = ["max_message_size = 65536", "consumer_timeout = 3000"];
  // By default a channel looks for overdue acks once a minute.
  const broker = use(await privateBroker({ config, advanced: { channel_tick_interval: 200 } }));
  const files = use(
    await project({
      ...FILES,
      "functions/stuck.js": `let runs = 0;
    export default async (_, { log, signal, attempt }) => {
      if (runs++ > 0) return attempt;
      await new Promise((resolve) => signal.onabort = resolve);
      log.info("aborted");
      return "stale";
    };`,
    }),
  );
  const host = use(await startHost(files, broker.url));
  const peer = use(await connect(broker.url));
  await peer.channel.assertQueue("out");
  return { broker, host, peer };
});

Deno.test("a broker with tight limits refuses a large publish or reply as too_large, hurting no other", async () => {
  const { peer } = await tightLimitScene();
  await amidCalls(peer, async () => {
    for (const delay of [0, 100, 0]) {
      const reply = await peer.call("post", { to: ["out"], size: [70_000], delay });
      assert.equal(reply.error, "too_large");
      assert.equal((await peer.call("sized", { size: 70_000 })).error, "too_large");
      assert.equal((await peer.call("sized", { size: 60_000 })).json.length, 60_000);
    }
  });
});

Deno.test("a broker with tight limits closes a slow consumer's channel, and its work is done again", async () => {
  const { broker, host, peer } = await tightLimitScene();
  // From 4.3 a classic queue has no consumer timeout, and a quorum queue's leaves the channel open.
  if (await isAtLeast("4.3", broker.url)) return;
  assert.equal((await peer.call("stuck", "")).text, "1");
  await host.logged({ message: "aborted" });
  await host.logged({ message: /Consuming stuck was interrupted/ });
  assert.ok(!peer.replies.some(({ text }) => text === "stale"));
});
