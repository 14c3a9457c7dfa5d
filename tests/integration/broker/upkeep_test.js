// What a running host does about queues that expire or fill up, and about lost bindings. Most of it
// waits for the host's rounds, so the cases run side by side.

import assert from "node:assert/strict";
import { parseAddresses } from "../../../host/broker/connection/address.ts";
import { Session } from "../../../host/broker/connection/session.ts";
import { IdleLinks } from "../../../host/broker/topology/keep_alive/idle_links.ts";
import { KeepAlive } from "../../../host/broker/topology/keep_alive/mod.ts";
import { brokerMajor, freshVhost, privateBroker } from "../../support/broker.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { peer } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const QUORUM = { queue: { type: "quorum" } };
const QUORUM_QUEUE = { arguments: { "x-queue-type": "quorum" } };
const FAILS = `() => { throw new Error("No"); }`;
const LATER = source(`({ to, delay, body }, { publish }) => publish(to, body, { delay })`);
const TOKEN = { env: { WARREN_TOKEN: "a-token-for-tests" } };
const upTo = (count) => [...Array(count).keys()];

const setPolicy = (vhost, definition, pattern, priority = 0) =>
  vhost.api("PUT", `/policies/${vhost.name}/${priority}`, { pattern, definition, priority });

/** Unlike a declaration, the HTTP API does not count as using a queue. */
const namesIn = async (vhost) =>
  (await vhost.api("GET", `/queues/${vhost.name}?disable_stats=true`)).map(({ name }) => name);

async function pause(host, name) {
  const headers = { authorization: `Bearer ${TOKEN.env.WARREN_TOKEN}` };
  const url = `${await host.admin()}/api/pause?name=${name}`;
  const response = await fetch(url, { method: "POST", headers });
  assert.equal(response.status, 200, await response.text());
}

/** Resolves when queues that nothing has used since the policy was set have expired. */
async function outwaitExpiry({ peer, vhost }) {
  await setPolicy(vhost, { "expires": 20_000 }, ".*");
  await peer.channel.assertQueue("unused.classic");
  await peer.channel.assertQueue("unused.quorum", QUORUM_QUEUE);
  await until(
    "the unused queues to expire",
    async () => !(await namesIn(vhost)).some((name) => name.startsWith("unused.")),
  );
}

async function underExpires() {
  await using fixture = await scene({
    "functions/later.js": LATER,
    "functions/classic.js": source(FAILS, { retry: false, concurrency: 1 }),
    "functions/quorum.js": source(FAILS, { ...QUORUM, retry: false, concurrency: 1 }),
    "functions/found.js": source(FAILS, { retry: false, concurrency: 1 }),
    "functions/paused.js": source(FAILS, QUORUM),
    "functions/resting.js": source(FAILS),
    "functions/ordered.js": `export const config = { queue: { type: "quorum" }, orderBy: () => "" };
      export default () => {};`,
  }, { start: false });
  const { peer, vhost } = fixture;
  await peer.channel.assertQueue("found", QUORUM_QUEUE);
  await peer.collect("target");
  await using elsewhere = await project({ "functions/afar.js": LATER });
  await using other = await startHost(elsewhere, vhost.url);
  const host = await fixture.startHost(TOKEN);
  for (const name of ["paused", "resting", "ordered"]) await pause(host, name);
  // An ordered function's consumer closes a moment after the pause.
  await until("no consumer", async () => !(await peer.channel.checkQueue("ordered")).consumerCount);
  const waiting = ["paused", "resting", "ordered", "warren.held.ordered"];
  for (const queue of ["classic", "quorum", "found", ...waiting]) {
    for (const n of upTo(3)) await peer.send(queue, n);
  }
  await peer.send("warren.due", "stray");
  await host.logged({ message: /^Moved a message/ }, 9);

  // One delay queue from each of: this host, a command, and a host that then dies.
  await peer.call("later", { to: "target", delay: "1h", body: "" });
  assert.equal((await fixture.warren("send", "target", "x", "--delay", "2h")).code, 0);
  await peer.call("afar", { to: "target", delay: "4h", body: "" });
  await other.kill();

  // A classic queue ignores a policy that has a key for quorum queues.
  await setPolicy(vhost, { "expires": 20_000, "delivery-limit": 1 }, ".*", 1);
  await outwaitExpiry(fixture);

  for (const power of [21, 22, 23]) assert.equal(await peer.depth(`warren.delay.${2 ** power}`), 1);
  assert.equal((await peer.take("warren.due.dead")).text, "stray");
  for (const queue of ["classic.dead", "quorum.dead", "found.dead", ...waiting]) {
    assert.equal(await peer.depth(queue), 3, queue);
    for (const n of upTo(3)) {
      const { json, fields } = await peer.take(queue);
      assert.deepEqual([queue, json, fields.redelivered], [queue, n, false]);
    }
  }
  assert.deepEqual(host.find({ message: /expiring/ }), []);
}

/** With a login that has the documented permissions and no more. */
async function unreadQueues() {
  await using seen = witness();
  const ordered = (concurrency) =>
    seen.source(`{ orderBy: () => "one", timeout: "5m", concurrency: ${concurrency} }`);
  await using fixture = await scene({
    "functions/edited.js": ordered(1),
    "functions/mistaken.js": source(FAILS, QUORUM),
    "functions/overflows.js": source(FAILS, QUORUM),
    "functions/theirs.js": source(FAILS),
  }, { start: false });
  await using elsewhere = await project({
    "functions/draining.js": seen.source(`{ timeout: "5m", concurrency: 1 }`),
  });
  const { peer, vhost } = fixture;
  await peer.channel.assertQueue("mistaken", { autoDelete: true });
  await peer.send("mistaken", "");
  await peer.channel.assertQueue("theirs", QUORUM_QUEUE);
  const { url } = await vhost.addUser({
    configure: "^(warren(\\.|$)|(edited|mistaken|overflows)$)|\\.dead$",
    write: "^(amq\\.default$|warren\\.)",
  });
  const host = await fixture.startHost({ url, ...TOKEN });
  await using other = await startHost(elsewhere, vhost.url, {
    env: { WARREN_SHUTDOWN_TIMEOUT: "5m" },
  });
  await pause(host, "theirs");

  // One long call keeps each from reading its queue: after an edit, and while its host stops.
  for (const name of ["edited", "draining"]) {
    seen.hold(name);
    for (const id of [name, "next"]) await peer.send(name, { id });
    await seen.saw(name);
  }
  await peer.send("draining.dead", "");
  fixture.project.write("functions/edited.js", ordered(2));
  await host.logged({ function: "edited", event: "reloaded" });
  other.stop();
  await other.logged({ event: "stopping" });

  await times(300, (n) => peer.send("overflows.dead", n));
  await setPolicy(vhost, { "max-length": 1 }, "^overflows.dead$", 1);
  const listed = await fixture.project.run(["dead", "list", "overflows"], {
    env: { AMQP_URL: url },
  });
  assert.equal(listed.code, 0, listed.stderr);
  assert.ok(await peer.depth("warren.overflow.overflows.dead") > 0);

  await outwaitExpiry(fixture);
  const kept = [
    "edited",
    "draining",
    "draining.dead",
    "mistaken",
    "warren.overflow.overflows.dead",
  ];
  const depths = (await vhost.queues()).filter(({ messages }) => messages > 0);
  assert.deepEqual(kept.filter((queue) => !depths.some(({ name }) => name === queue)), []);
  await host.logged({ level: "warn", message: /keep theirs from expiring.*queue.type/ });
  await Promise.all([host.kill(), other.kill()]);
}

/** Only RabbitMQ 4 is kept alive in AMQP 1.0. */
async function silentLinks() {
  if (await brokerMajor() < 4) return;
  await using vhost = await freshVhost();
  await using network = await proxy(vhost);
  const open = ({ url }) => IdleLinks.open(parseAddresses(url)[0]);
  const [sound, silent] = [await open(vhost), await open(network)];
  try {
    network.freeze();
    await until("the silent connection to end", () => silent.ended);
    assert.equal(sound.ended, false);
  } finally {
    for (const links of [sound, silent]) links.close();
  }
}

async function manyQueuesHeld() {
  await using vhost = await freshVhost();
  await using client = await peer(vhost.url);
  // More than one session of AMQP 1.0 takes. Classic queues are cheaper to make, and take links too.
  const names = upTo(140).map((n) => `é/${n}`);
  for (const name of ["forbidden", ...names]) await client.channel.assertQueue(name);
  const { url } = await vhost.addUser({ read: "^(?!forbidden)" });
  const session = await Session.open(parseAddresses(url)[0], "test");
  try {
    const keepAlive = new KeepAlive(session);
    const round = async (queues) => {
      await Promise.all(queues.map((queue) => keepAlive.hold(session, queue, "quorum")));
      await keepAlive.releaseOthers();
    };
    const consumed = async () =>
      (await vhost.queues()).filter(({ consumers }) => consumers).map(({ name }) => name).sort();
    await round(["forbidden"]);
    await round(names);
    assert.deepEqual(await consumed(), names.toSorted());
    await client.channel.deleteQueue(names[0]);
    await client.channel.assertQueue(names[0]);
    await until("the new queue to be held, and the others let go", async () => {
      await round(names.slice(0, 2));
      return (await consumed()).join() === names.slice(0, 2).join();
    });
  } finally {
    await session.close();
  }
}

async function deadLettersUnderMaxLength() {
  await using fixture = await scene({
    "functions/classic.js": source(FAILS, { retry: false }),
    "functions/quorum.js": source(FAILS, { ...QUORUM, retry: false }),
  });
  const { peer, host } = fixture;
  await setPolicy(fixture.vhost, { "max-length": 10 }, "\\.dead$");
  for (const name of ["classic", "quorum"]) {
    for (const n of upTo(60)) await peer.send(name, n);
    await host.logged({ message: new RegExp(`Cannot put a message in ${name}.dead`) });
    const letters = new Set();
    await peer.channel.consume(`${name}.dead`, (letter) => letters.add(`${letter?.content}`), {
      noAck: true,
    });
    await until(() => `60 dead letters, and not ${letters.size}`, () => letters.size === 60);
  }
}

async function delaysUnderMaxLength() {
  // By default the broker offers a refused message to warren.due again after three minutes.
  await using broker = await privateBroker({
    advanced: { dead_letter_worker_publisher_confirm_timeout: 500 },
  });
  await using folder = await project({ "functions/later.js": LATER });
  await using client = await peer(broker.url);
  const arrived = await client.collect("target");
  await broker.ctl("set_policy", "all", "^warren", `{"max-length":20}`, "--apply-to", "queues");
  await using first = await startHost(folder, broker.url);
  // Each of two delay queues has room for its share, but warren.due has none for both.
  await times(36, (n) => client.call("later", { to: "target", body: n, delay: 4096 << n % 2 }));
  await first.stop();
  await until("the delays to pass", async () => await client.depth("warren.delay.8192") === 0);
  await using _second = await startHost(folder, broker.url);
  const count = () => new Set(arrived.map(({ text }) => text)).size;
  await until(() => `36 delayed messages, and not ${count()}`, () => count() === 36);
}

async function relayMeetsFullQueues() {
  await using fixture = await scene({ "functions/later.js": LATER });
  let { peer, host } = fixture;
  // The broker confirms a message that is on its way into a queue just as that is deleted.
  const deleteQueue = async (queue) => {
    await host.stop();
    await peer.channel.deleteQueue(queue);
    host = await fixture.startHost();
  };
  const full = { arguments: { "x-max-length": 0, "x-overflow": "reject-publish" } };
  for (const queue of ["warren.delay.1024", "warren.due.dead"]) {
    await peer.channel.assertQueue(queue, full);
  }
  const arrived = await peer.collect("target");
  await peer.channel.assertQueue("gone", full);
  // More than a host takes from warren.due at once.
  await times(70, (body) => peer.call("later", { to: "gone", delay: 100, body }));
  await deleteQueue("gone");
  await host.logged({ message: /Cannot set a delayed message aside/ });
  // After 2048 ms, the rest of its wait is best spent in the queue that is full.
  await peer.call("later", { to: "target", delay: 3800, body: "" });
  await until("the delayed message", () => arrived.length === 1);
  await deleteQueue("warren.due.dead");
  await host.logged({ message: /Moved a delayed message/ }, 70);
}

async function exchangeDeleted() {
  const echo = (exchange) => source("(_, { name }) => name", { exchange, routingKey: "key" });
  await using fixture = await scene({
    "functions/remade.js": echo("remade"),
    "functions/gone.js": echo({ name: "gone", type: "direct" }),
    "functions/readonly.js": echo("theirs"),
    "functions/spared.js": echo("spared"),
  }, { start: false });
  const { channel } = fixture.peer;
  const host = await fixture.startHost(await fixture.vhost.addUser({ write: "^(?!theirs$)" }));
  const names = ["remade", "gone", "theirs"];
  for (const name of names) await channel.deleteExchange(name);
  for (const name of ["remade", "theirs"]) await channel.assertExchange(name, "topic");
  for (const name of ["remade", "gone"]) {
    await host.logged({ function: name, event: "rebound", exchange: name });
  }
  await until("all bindings", async () => {
    const bindings = await fixture.vhost.bindings();
    return names.every((name) => bindings.some(({ source }) => source === name));
  });
  const replies = await Promise.all(names.map((name) => fixture.peer.call([name, "key"])));
  assert.deepEqual(replies.map(({ text }) => text), ["remade", "gone", "readonly"]);
  await channel.assertExchange("gone", "direct");
  assert.equal(host.find({ event: "rebound" }).length, 2);
}

async function othersExchangeDeleted() {
  const file = source("() => 'here'", { exchange: "theirs", routingKey: "key" });
  await using fixture = await scene({ "functions/bound.js": file }, { start: false });
  const { channel } = fixture.peer;
  await channel.assertExchange("theirs", "topic");
  const others = "^(?!theirs$)";
  const host = await fixture.startHost(
    await fixture.vhost.addUser({ configure: others, write: others }),
  );
  await channel.deleteExchange("theirs");
  await host.logged({
    function: "bound",
    level: "error",
    message: /theirs.* was deleted.*REFUSED/,
  });
  await channel.assertExchange("theirs", "topic");
  await host.logged({ function: "bound", event: "rebound", exchange: "theirs" });
  assert.equal((await fixture.peer.call(["theirs", "key"])).text, "here");
}

async function broadcastCutShort() {
  await using seen = witness();
  const file = (name, broadcast) =>
    seen.source(`{ exchange: "${name}", concurrency: 1, timeout: "5m", broadcast: ${broadcast} }`);
  await using fixture = await scene({
    "functions/slow.js": file("slow", true),
    "functions/shared.js": file("shared", false),
  }, { env: { WARREN_SHUTDOWN_TIMEOUT: "100ms" } });
  const { host, peer } = fixture;
  for (const name of ["slow", "shared"]) {
    seen.hold(name);
    await times(20, () => peer.send([name, name], { id: name }));
    await seen.saw(name);
  }
  fixture.project.write("functions/shared.js", file("shared", true));
  await host.logged({ function: "shared", event: "left_behind", queue: "shared", count: 19 });
  await host.stop();
  // The message that was running counts if it is back in the queue by then.
  const [{ count }] = host.find({ function: "slow", event: "discarded" });
  assert.ok(count === 19 || count === 20, `${count}`);
}

async function busyBroadcastCutShort() {
  await using seen = witness();
  // At this prefetch the broker may hold acks back, so closing the consumer takes longest.
  const file = seen.source(`{ exchange: "busy", concurrency: 40, timeout: "5m", broadcast: true }`);
  await using fixture = await scene({ "functions/busy.js": file }, {
    env: { WARREN_SHUTDOWN_TIMEOUT: "100ms" },
  });
  const { host, peer, vhost } = fixture;
  for (const _ of upTo(40)) seen.hold("held");
  for (const id of ["done", "held"]) await times(50, () => peer.send(["busy", "busy"], { id }));
  await seen.saw("held", 40);
  const ownQueues = async () => (await namesIn(vhost)).filter((name) => name.includes("broadcast"));
  const [queue] = await ownQueues();
  await host.stop();
  assert.equal(host.find({ function: "busy", event: "discarded" }).length, 1);
  assert.ok(queue && !(await ownQueues()).includes(queue), queue);
}

async function broadcastEnds() {
  await using seen = witness();
  const file = (name, broadcast) =>
    seen.source(`{ exchange: "${name}", routingKey: "#", concurrency: 1, timeout: "5m",
      retry: { delay: "100ms" }, broadcast: ${broadcast} }`);
  await using fixture = await scene({
    "functions/edited.js": file("edited", true),
    "functions/stopped.js": file("stopped", true),
  });
  const { host, peer } = fixture;
  const [edited, stopped] = ["edited 0", "stopped 0"].map(seen.hold);
  for (const name of ["edited", "stopped"]) {
    await times(150, (n) => peer.send([name, ""], { id: `${name} ${n}` }));
    await seen.saw(`${name} 0`);
  }
  fixture.project.write("functions/edited.js", file("edited", false));
  await host.logged({ function: "edited", event: "reloaded" });
  // Its retry is addressed to the queue that the function no longer reads.
  edited("throw");
  assert.equal((await seen.saw("edited 0", 2)).attempt, 2);
  await until("the backlog", () => new Set(seen.of(/^edited/).map(({ id }) => id)).size === 150);

  const exited = host.stop();
  await host.logged({ event: "stopping" });
  stopped();
  await exited;
  const discarded = host.find({ event: "discarded" }).map((
    record,
  ) => [record.function, record.count]);
  assert.deepEqual(discarded, [["stopped", 150 - seen.of(/^stopped/).length]]);
  assert.deepEqual((await namesIn(fixture.vhost)).filter((name) => name.includes("broadcast")), []);
}

concurrentTests({
  "a running host keeps its queues from expiring, at the cost of no delivery": underExpires,
  "a running host holds many queues, though one is forbidden and one deleted": manyQueuesHeld,
  "a running host has inputs wait for room in a dead-letter queue": deadLettersUnderMaxLength,
  "a running host finds every delay that came due under max-length while it was down":
    delaysUnderMaxLength,
  "a running host holds up no delay for a queue of its own that is full": relayMeetsFullQueues,
  "a running host binds again to an exchange that was deleted": exchangeDeleted,
  "a running host runs a former broadcast's backlog, and counts what it discards": broadcastEnds,
  "a running host keeps queues that it cannot read just now, and says which it cannot keep":
    unreadQueues,
  "a running host gives up an AMQP 1.0 connection that has gone silent": silentLinks,
  "a running host logs a deleted exchange that it may not create, and binds once it is back":
    othersExchangeDeleted,
  "a running host counts what a new broadcast leaves, and what a cut drain discards":
    broadcastCutShort,
  "a running host deletes its copy of a busy broadcast though its drain is cut":
    busyBroadcastCutShort,
});
