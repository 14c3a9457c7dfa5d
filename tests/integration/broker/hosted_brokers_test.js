// Brokers that others have set up: with their queues, their logins and their limits.

import assert from "node:assert/strict";
import { join } from "node:path";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { CHECKOUT, project } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const NAME = "(_, { name }) => name";
const LATER = source(`({ to, delay, count = 1 }, { publish }) => {
  for (let n = 0; n < count; n++) publish(to, n, { delay });
}`);

const limit = (vhost, name, value) =>
  vhost.api("PUT", `/vhost-limits/${vhost.name}/${name}`, { value });

/** What the tutorials' publishers declare, in Python and in Node alike. */
async function declareAsTutorials(channel) {
  for (const queue of ["hello", "task_queue"]) {
    await channel.assertQueue(queue, { durable: true, arguments: { "x-queue-type": "quorum" } });
  }
  const exchanges = { logs: "fanout", direct_logs: "direct", topic_logs: "topic" };
  for (const [name, type] of Object.entries(exchanges)) {
    await channel.assertExchange(name, type, { durable: false });
  }
}

async function driveAsTutorials(files, args, first) {
  await using fixture = await scene(files, { start: false });
  const { peer } = fixture;
  if (first === "publishers") await declareAsTutorials(peer.channel);
  const host = await fixture.startHost({ args });
  await declareAsTutorials(peer.channel);
  assert.equal((await peer.call("hello", "Hello World!")).error, undefined);
  assert.equal((await peer.call("rpc_queue", "10")).text, "55");
  const targets = ["task_queue", ["logs", ""], ["direct_logs", "error"], [
    "topic_logs",
    "kern.info",
  ]];
  for (const [index, target] of targets.entries()) {
    await peer.send(target, `line ${index}`);
    await host.logged({ message: new RegExp(`line ${index}$`) });
  }
}

const cookbook = Deno.readTextFileSync(join(CHECKOUT, "docs/cookbook.md"));
const recipes = [...cookbook.matchAll(/^```ts\n\/\/ (functions\/\S+)\n([^]*?)^```/gm)];
const files = Object.fromEntries(recipes.map(([, name, code]) => [name, code]));
const examples = ["--functions", join(CHECKOUT, "functions")];

for (const first of ["host", "publishers"]) {
  Deno.test(`the tutorials' publishers drive the examples, with the ${first} started first`, async () => {
    await driveAsTutorials({}, examples, first);
  });
}

Deno.test("the tutorials' publishers drive the cookbook", async () => {
  await driveAsTutorials(files, [], "host");
});

const foreignQueueScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/stream.js": source(NAME),
      "functions/plain.js": source(NAME),
      "functions/later.js": LATER,
      "functions/fails.js": source(`() => { throw new Error("No"); }`, { retry: false }),
      "functions/routed.js": source(NAME, {
        queue: { arguments: { "x-dead-letter-exchange": "dlx" } },
      }),
    }, { start: false }),
  );
  const { peer } = fixture;
  const declare = (name, traits) => peer.channel.assertQueue(name, { arguments: traits });
  await declare("stream", { "x-queue-type": "stream" });
  // As the first release declared them.
  const own = { "x-queue-type": "quorum", "x-delivery-limit": 2 ** 31 - 1 };
  const old = {
    "warren.due": own,
    "warren.due.dead": own,
    "fails.dead": { "x-queue-type": "classic" },
    "warren.delay.256": {
      ...own,
      ...{ "x-message-ttl": 256, "x-dead-letter-exchange": "", "x-overflow": "reject-publish" },
      ...{ "x-dead-letter-routing-key": "warren.due", "x-dead-letter-strategy": "at-least-once" },
    },
  };
  for (const [name, traits] of Object.entries(old)) await declare(name, traits);
  await peer.send("fails.dead", "old");
  const host = await fixture.startHost();
  return { ...fixture, declare, old, host };
});

Deno.test("a stream is refused, and says why", async () => {
  const { host } = await foreignQueueScene();
  await host.logged({ function: "stream", level: "error", message: /it is a stream/ });
  await host.logged({ message: "Ready: 4 of 5 functions are serving" });
});

Deno.test("queues of the first release are used, and stay as it declares them", async () => {
  const { declare, old, peer } = await foreignQueueScene();
  await declare("target");
  for (const delay of [256, 512]) await peer.call("later", { to: "target", delay });
  await until("both delays", async () => await peer.depth("target") === 2);
  await peer.send("warren.due", "stray");
  assert.equal((await peer.take("warren.due.dead")).text, "stray");
  await peer.send("fails", "new");
  for (const text of ["old", "new"]) assert.equal((await peer.take("fails.dead")).text, text);
  for (const [name, traits] of Object.entries(old)) await declare(name, traits);
});

Deno.test("an AMQP 1.0 address gets the reply", async () => {
  const { declare, peer } = await foreignQueueScene();
  for (const queue of ["answers", "a b/c", "/queues/whole"]) await declare(queue);
  await peer.channel.bindQueue("answers", "amq.direct", "a/key");
  const addresses = {
    "/queues/answers": "answers",
    "/queues/a%20b%2Fc": "a b/c",
    "/exchanges/amq.direct/a%2Fkey": "answers",
    "/amq/queue/answers": "answers",
    "/queues/whole": "/queues/whole",
  };
  for (const [replyTo, queue] of Object.entries(addresses)) {
    await peer.send("plain", "", { replyTo, correlationId: replyTo });
    assert.equal((await peer.take(queue)).properties.correlationId, replyTo);
  }
});

Deno.test("a dead-letter exchange is said not to get failures", async () => {
  const { host, warren } = await foreignQueueScene();
  const warning = /goes to routed.dead, and not to the x-dead-letter-exchange "dlx"/;
  await host.logged({ function: "routed", message: warning });
  const { code, stderr } = await warren("check");
  assert.match(stderr, warning);
  assert.equal(code, 0);
});

async function twoLogins() {
  await using fixture = await scene({ "functions/ours.js": LATER }, { start: false });
  await using other = await project({ "functions/theirs.js": LATER });
  const { peer, vhost } = fixture;
  const login = (name) => vhost.addUser({ write: `^(amq\\.default$|warren|${name})` });
  const [ours, theirs] = [await login("ours"), await login("theirs")];
  const arrived = await peer.collect("arrived");
  for (const name of ["ours", "theirs"]) {
    await peer.channel.assertExchange(name, "fanout");
    await peer.channel.bindQueue("arrived", name, "");
  }
  const send = (name, delay, count) => peer.call(name, { to: { exchange: name }, delay, count });
  const reach = (count) =>
    until(() => `${count}, not ${arrived.length}`, () => arrived.length === count);
  const first = await fixture.startHost(ours);
  await using second = await startHost(other, theirs.url);
  await times(2, (n) => send(["ours", "theirs"][n], 200, 100));
  await reach(200);

  // Its own host is down for more refusals than a host puts up with for its own messages.
  await send("ours", 2000, 3);
  await first.stop();
  await second.logged({ message: /waiting for a host whose login may send it/ });
  await fixture.startHost(ours);
  await reach(203);
  assert.equal((await vhost.queues()).find(({ name }) => name === "warren.due.dead"), undefined);
}

async function connectionLimit() {
  const unusual = { queue: { arguments: { "x-team": "billing" } } };
  await using fixture = await scene({
    "functions/plain.js": source(NAME),
    "functions/unusual.js": source(NAME, unusual),
  }, { start: false });
  await limit(fixture.vhost, "max-connections", 1);
  const host = await fixture.startHost({ ready: false });
  await host.logged({ message: /connection limit \(1\) is reached. Trying again/ });
  // The peer's and the host's two, and none for declarations.
  await limit(fixture.vhost, "max-connections", 3);
  await host.logged({ function: "plain", event: "serving" });
  assert.equal((await fixture.peer.call("plain")).text, "plain");
  await host.logged({ function: "unusual", message: /connection limit \(3\) is reached/ });
  await limit(fixture.vhost, "max-connections", 9);
  await until(
    "its queue",
    async () => (await fixture.vhost.queues()).some((q) => q.name === "unusual"),
  );
  assert.equal((await fixture.peer.call("unusual")).text, "unusual");
}

async function queueLimit() {
  const files = { "functions/once.js": source(NAME, { idempotency: true }) };
  await using fixture = await scene(files, { start: false });
  const names = ["once", "once.dead"];
  for (const name of names) await fixture.peer.channel.assertQueue(name);
  await limit(fixture.vhost, "max-queues", 1);
  const host = await fixture.startHost();
  await host.logged({ function: "once", message: /warren.store.once.*queue limit.*is reached/ });
  await host.logged({ message: /Cannot consume warren.due.*queue limit.*is reached/ });
  await limit(fixture.vhost, "max-queues", 99);
  assert.equal((await fixture.peer.call("once", "", { messageId: "1" })).text, "once");
}

concurrentTests({
  "a vhost with logins and limits delivers the delays of two projects that may not write to each other":
    twoLogins,
  "a vhost with logins and limits is waited for at max-connections, and needs only two":
    connectionLimit,
  "a vhost with logins and limits is waited for at max-queues": queueLimit,
});
