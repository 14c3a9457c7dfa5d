import assert from "node:assert/strict";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const FILES = {
  "functions/later.js": `export default ({ to, delays }, { publish }) => {
    for (const delay of delays) publish(to, { delay, sent: Date.now() }, { delay });
  };`,
  "functions/clock.js": `export default ({ delay, sent }, { log }) =>
    log.info("arrived", { delay, waited: Date.now() - sent });`,
};

const delayScene = shared(async (use) => {
  const fixture = use(await scene(FILES));
  const { peer } = fixture;
  const later = async (to, ...delays) =>
    assert.equal((await peer.call("later", { to, delays })).error, undefined);
  const delayQueues = async () =>
    (await fixture.vhost.queues()).filter(({ name }) => name.startsWith("warren.delay."));
  return { ...fixture, later, delayQueues };
});

Deno.test("delays are never early, and short ones pass long ones, in few queues", async () => {
  await using fixture = await delayScene.fresh();
  const { delayQueues, host, later, peer } = fixture;
  const short = Array.from({ length: 100 }, (_, n) => 2080 - 20 * n);
  await later("clock", "365d", "3650d", "1h", ...short);
  await host.logged({ message: "arrived" }, short.length);
  const arrived = host.find({ message: "arrived" });
  assert.deepEqual(arrived.map(({ delay }) => delay).sort((a, b) => b - a), short);
  assert.deepEqual(arrived.filter(({ delay, waited }) => waited < delay), []);

  const queues = await delayQueues();
  const waits = [6, 7, 8, 9, 10, 11, 21, 34].map((power) => `warren.delay.${2 ** power}`);
  assert.deepEqual(queues.filter(({ name }) => !waits.includes(name)), []);
  assert.equal(queues.find(({ name }) => name === waits.at(-1)).messages, 2);
  for (const { type, arguments: traits } of queues) {
    assert.deepEqual(
      [type, traits["x-dead-letter-strategy"], traits["x-overflow"], traits["x-expires"]],
      ["quorum", "at-least-once", "reject-publish", undefined],
    );
  }

  // Carry their own TTL, which a queue that is still being made lacks.
  const { properties } = await peer.take(`warren.delay.${2 ** 34}`);
  assert.equal(properties.expiration, `${2 ** 34}`);
});

Deno.test("delays outlast the deletion of a delay queue and of warren.due", async () => {
  const { host, later, peer, vhost } = await delayScene();
  await later("clock", 126);
  await host.logged({ message: "arrived", delay: 126 });
  await peer.channel.deleteQueue("warren.delay.128");
  await peer.channel.deleteQueue("warren.due");
  await host.logged({ message: /Consuming warren.due was interrupted/ });
  await until(
    "a consumer on warren.due",
    async () => (await vhost.queues()).find(({ name }) => name === "warren.due")?.consumers,
  );
  await later("clock", 127);
  await host.logged({ message: "arrived", delay: 127 });
});

Deno.test("delays to a deleted or a full queue hold up no other, and none is lost", async () => {
  const { host, later, peer, warren } = await delayScene();
  const moved = host.find({ message: /Moved a delayed message/ }).length;
  const limits = { "x-max-length": 0, "x-overflow": "reject-publish" };
  await peer.channel.assertQueue("full", { arguments: { ...limits, "x-max-length": 70 } });
  await Promise.all(Array.from({ length: 70 }, () => peer.send("full", "blocker")));
  await peer.channel.assertQueue("gone", { arguments: limits });
  await peer.channel.assertQueue("lost", { arguments: limits });
  await later("lost", ...Array(5).fill(100));
  await peer.channel.deleteQueue("lost");
  // More than a host takes from warren.due at once.
  await later("full", ...Array(70).fill(100));
  await later("gone", ...Array(70).fill(100));
  await peer.channel.deleteQueue("gone");
  await later("clock", 1001);
  await host.logged({ message: "arrived", delay: 1001 });

  // End in warren.due.dead if the target has gone, and can be replayed.
  await host.logged({ message: /Moved a delayed message/ }, moved + 75);
  await peer.channel.assertQueue("gone");
  // Those for a target that has gone for good hold up no other.
  const { code, stderr } = await warren("dead", "replay", "warren.due", "--all");
  assert.match(stderr, /Cannot replay \w{12}: The queue "lost" does not exist. Replayed 70;/);
  assert.deepEqual([code, await peer.depth("gone")], [1, 70]);
  const { json, headers } = await peer.take("gone");
  assert.deepEqual([json.delay, Object.keys(headers)], [100, ["warren-cause"]]);
  assert.match((await warren("dead", "purge", "warren.due", "--all")).stdout, /^5 dead/);

  // Reach a full queue once it has room.
  assert.equal((await peer.channel.purgeQueue("full")).messageCount, 70);
  await until("all 70", async () => await peer.depth("full") === 70);
});

Deno.test("delays work from the command line", async () => {
  const { host, warren } = await delayScene();
  const body = JSON.stringify({ delay: "cli", sent: Date.now() });
  assert.equal((await warren("send", "clock", body, "--delay", "1500ms")).code, 0);
  assert.ok((await host.logged({ message: "arrived", delay: "cli" })).waited >= 1500);
  assert.notEqual((await warren("send", "absent", "x", "--delay", "1s")).code, 0);
});

Deno.test("what Warren did not put in warren.due is set aside", async () => {
  const { peer, vhost } = await delayScene();
  await peer.send("warren.due", "stray");
  // The host declares this queue when it first needs it.
  await until(
    "warren.due.dead",
    async () => (await vhost.queues()).some(({ name }) => name === "warren.due.dead"),
  );
  const { text, error } = await peer.take("warren.due.dead");
  assert.deepEqual([text, error], ["stray", "bad_input"]);
});
