// Reading dead letters on a broker that has other readers, policies, limits and slow moments.

import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import { Broker } from "../../../host/broker/connection/broker.ts";
import { listDead, purgeDead, replayDead } from "../../../host/broker/dead/dead_queue.ts";
import { Pages } from "../../../host/broker/dead/pages.ts";
import { takeTurn } from "../../../host/broker/dead/reader_turn.ts";
import { OWN_QUORUM } from "../../../host/broker/topology/topology.ts";
import { showMessage } from "../../../host/message/show_message.ts";
import { privateBroker } from "../../support/broker.js";
import { source, times } from "../../support/function_source.js";
import { peer as connectPeer } from "../../support/peer.js";
import { environment, WARREN } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const numbers = (count) => Array.from({ length: count }, (_, n) => n);
const numberIn = ({ message }) => parseInt(new TextDecoder().decode(message.body.subarray(0, 9)));
const sorted = (list) => list.toSorted((a, b) => a - b);

/** Warren's own connection, and ways to read the dead letters of a queue through it. */
async function reader(url) {
  const broker = new Broker(url, "test");
  await broker.open(false);
  const session = broker.current;
  const letters = (queue, filter = {}) => Array.fromAsync(listDead(session, { queue }, filter));
  return {
    session,
    letters,
    list: async (queue) => (await letters(queue)).map(numberIn),
    [Symbol.asyncDispose]: () => broker.close(),
  };
}

/** Makes a quorum dead-letter queue that holds the numbers below `count`. */
async function fill(peer, queue, count, { propertiesOf = () => ({}), extra = {} } = {}) {
  await peer.channel.assertQueue(`${queue}.dead`, { arguments: { ...OWN_QUORUM, ...extra } });
  await times(count, (n) => peer.send(`${queue}.dead`, `${n}`, propertiesOf(n)));
}

const policyScene = shared(async (use) => {
  const fixture = use(await scene({}, { start: false }));
  const own = use(await reader(fixture.vhost.url));
  const { vhost } = fixture;
  const { list, letters, session } = own;
  const policy = (name, pattern, definition, priority) =>
    vhost.api("PUT", `/policies/${vhost.name}/${name}`, { pattern, definition, priority });
  await policy("all", ".*", { "delivery-limit": 1 }, 0);
  return { ...fixture, list, letters, session, policy };
});

Deno.test("looking at dead letters deletes none under a delivery-limit policy, where plain looks do", async () => {
  const { letters, peer } = await policyScene();
  await fill(peer, "plain", 1);
  for (const _ of numbers(2)) {
    const channel = await peer.connection.createChannel();
    await until("the letter", () => channel.get("plain.dead"));
    await channel.close();
  }
  await fill(peer, "limited", 250);
  const first = await letters("limited");
  assert.deepEqual(first.map(numberIn), numbers(250));
  for (const _ of numbers(3)) {
    const ids = (await letters("limited")).map(({ id }) => id);
    assert.deepEqual(ids, first.map(({ id }) => id));
  }
  assert.deepEqual([await peer.depth("plain.dead"), await peer.depth("limited.dead")], [0, 250]);
});

Deno.test("looking at dead letters deletes none when a reader stops early, or acts on some", async () => {
  const { letters, list, peer, session } = await policyScene();
  const queue = "partial";
  await fill(peer, queue, 250);
  const ids = (await letters(queue)).map(({ id }) => id);
  for (const _ of numbers(2)) {
    for await (const _ of listDead(session, { queue }, {})) break;
    assert.equal((await letters(queue, { ids: [ids[0]] })).length, 1);
    await assert.rejects(replayDead(session, { queue }, {}), /does not exist. Replayed 0/);
  }
  assert.equal(await purgeDead(session, { queue }, { ids: [ids[1], ids[120]] }), 2);
  assert.deepEqual(await list(queue), numbers(250).filter((n) => n !== 1 && n !== 120));
});

Deno.test("looking at dead letters deletes none when readers are interrupted or killed", async () => {
  const { list, peer, project, vhost } = await policyScene();
  await fill(peer, "cut", 1500);
  const cut = async (signal) => {
    const child = new Deno.Command(Deno.execPath(), {
      args: [...WARREN, "dead", "list", "cut", "--json"],
      ...{ cwd: project.root, env: environment({ AMQP_URL: vhost.url }) },
      ...{ stdout: "piped", stderr: "null" },
    }).spawn();
    // The rest of its output does not fit in the pipe, so it cannot have finished.
    for await (const _ of child.stdout) {
      child.kill(signal);
      break;
    }
    return (await child.status).code;
  };
  for (const _ of numbers(3)) await cut("SIGKILL");
  const left = await list("cut");
  assert.deepEqual(sorted([...new Set(left)]), numbers(1500));
  assert.equal(await cut("SIGINT"), 130);
  assert.deepEqual(await list("cut"), left);
});

Deno.test("looking at dead letters deletes none when a reader loses its connection, which is an error", async () => {
  const { list, peer, vhost } = await policyScene();
  await using network = await proxy(vhost);
  await using remote = await reader(network.url);
  await fill(peer, "lost", 400);
  const reading = listDead(remote.session, { queue: "lost" }, {});
  await reading.next();
  network.cut();
  await assert.rejects(Array.fromAsync(reading), /connection|closed/i);
  assert.deepEqual(sorted([...new Set(await list("lost"))]), numbers(400));
});

Deno.test("looking at dead letters deletes none when letters have priorities, large bodies or headers that act", async () => {
  const { letters, list, peer } = await policyScene();
  await peer.channel.assertQueue("bystander");
  await fill(peer, "mixed", 120, { propertiesOf: (n) => ({ priority: n % 9 }) });
  const properties = { expiration: "600000", userId: "guest", headers: { CC: ["bystander"] } };
  await peer.send("mixed.dead", "120".padEnd(100_000), properties);
  const before = await letters("mixed");
  for (const _ of numbers(2)) assert.deepEqual(sorted(await list("mixed")), numbers(121));
  const [{ message }] = await letters("mixed", { test: (letter) => numberIn(letter) === 120 });
  const first = before.find((letter) => numberIn(letter) === 120);
  assert.deepEqual(showMessage(message), showMessage(first.message));
  assert.deepEqual([await peer.depth("mixed.dead"), await peer.depth("bystander")], [121, 1]);
});

Deno.test("no more than a page of large dead letters is taken from the socket", async () => {
  const { peer, session } = await policyScene();
  await peer.channel.assertQueue("large.dead");
  await times(5, (n) => peer.send("large.dead", `${n}`));
  await times(8, (n) => peer.send("large.dead", `${5 + n}`.padEnd(3 * 2 ** 20)));
  await using turn = await takeTurn(session, "large.dead", {});
  await using pages = await Pages.open(turn, "large.dead");
  const seen = [];
  for await (const page of pages.take(() => pages.total - seen.length)) {
    assert.ok(page.filter(({ message }) => message.body.length > 9).length <= 2);
    seen.push(...page.map(numberIn));
    // The broker has time to send more, as it has when a page is replayed.
    await peer.send(["", "nowhere"], new Uint8Array(9 * 2 ** 20));
  }
  assert.deepEqual(seen, numbers(13));
});

Deno.test("looking at dead letters deletes none when the queue is full, or over its limit, and refuses copies", async () => {
  await using fixture = await policyScene.take();
  const { list, peer, policy, session, vhost } = fixture;
  const extra = { "x-overflow": "reject-publish" };
  await fill(peer, "full", 600, { extra });
  await fill(peer, "full-over", 900, { extra });
  await policy("limits", "full", { "delivery-limit": 1, "max-length": 599 }, 1);
  await policy("tight", "over", { "delivery-limit": 1, "max-length": 50 }, 2);
  // RabbitMQ 4 skips a policy with a delivery limit for a classic queue, so this one has its own.
  await policy("overflow", "^warren\\..*over\\.", { "max-length": 50 }, 3);
  for (const _ of numbers(3)) {
    assert.deepEqual(await list("full"), numbers(600));
    assert.deepEqual(sorted(await list("full-over")), numbers(900));
  }
  assert.equal(await peer.depth("full.dead"), 600);
  assert.ok(await peer.depth("warren.overflow.full-over.dead") > 50);
  const test = (letter) => numberIn(letter) % 2 === 0;
  assert.equal(await purgeDead(session, { queue: "full-over" }, { test }), 450);
  assert.equal(await purgeDead(session, { queue: "full-over" }, {}), 450);
  assert.deepEqual(await list("full-over"), []);
  assert.deepEqual((await vhost.queues()).filter(({ name }) => /overflow/.test(name)), []);
});

const twoHostScene = shared(async (use) => {
  const env = { WARREN_TOKEN: "a-token-for-these-tests" };
  const fixture = use(await scene({ "functions/job.js": source("() => {}", {}) }, { env }));
  const origins = await Promise.all(
    [fixture.host, await fixture.startHost({ env })].map((h) => h.admin()),
  );
  const api = async (path, query = {}, body = undefined, origin = origins[0]) => {
    const search = new URLSearchParams({ name: "job", ...query });
    const response = await fetch(`${origin}/api/${path}?${search}`, {
      ...{ method: body ? "POST" : "GET", body: JSON.stringify(body) },
      headers: { authorization: `Bearer ${env.WARREN_TOKEN}` },
    });
    return await response.json();
  };
  return { ...fixture, origins, api };
});

Deno.test("two hosts and a command take turns to read dead letters, and act on what they listed", async () => {
  const { api, origins, peer, project, vhost } = await twoHostScene();
  await peer.channel.purgeQueue("job.dead");
  await times(3000, (n) => peer.send("job.dead", `${n}`));
  await using own = await reader(vhost.url);
  const first = listDead(own.session, { queue: "job" }, {});
  await first.next();
  const command = new Deno.Command(Deno.execPath(), {
    args: [...WARREN, "dead", "list", "job", "--json"],
    ...{ cwd: project.root, env: environment({ AMQP_URL: vhost.url }) },
    ...{ stdout: "piped", stderr: "piped" },
  }).spawn();
  const printed = command.stdout.text();
  const listings = Promise.all(origins.map((origin) => api("dead", {}, undefined, origin)));
  for await (const text of command.stderr.pipeThrough(new TextDecoderStream())) {
    assert.match(text, /Waiting for another reader/);
    await first.return();
  }
  assert.equal((await printed).trim().split("\n").length, 3000);
  assert.deepEqual((await listings).map(({ total }) => total), [3000, 3000]);
  await command.status;

  // Act on exactly the letters that were listed.
  const { at, matching } = await api("dead", { text: "299" });
  const gone = await api("dead/purge", {}, { listed: { at } }, origins[1]);
  assert.match(gone.error.message, /no longer knows that list/);
  // Others take some, and letters that match arrive with no time of failure.
  await times(10, () => peer.take("job.dead"));
  await times(5, (n) => peer.send("job.dead", `late 299-${n}`));
  const { count } = await api("dead/purge", {}, { listed: { at } });
  const { letters, total } = await api("dead", { text: "299" });
  assert.deepEqual(letters.map(({ preview }) => preview), numbers(5).map((n) => `late 299-${n}`));
  assert.ok(count >= 13 && count <= matching);
  assert.equal(total, 2995 - count);
});

Deno.test("readers of dead letters find what a list shows", async () => {
  const { api, peer } = await twoHostScene();
  await peer.channel.purgeQueue("job.dead");
  const headers = {
    "warren-error": "no_stock",
    "warren-error-id": "0123456789ab",
    "warren-error-message": "Sold\n  out",
    "warren-failed-at": "2020-03-04T05:06:07.000Z",
  };
  const long = gzipSync(`squeezed ${"é".repeat(1000)} far ${"€".repeat(400_000)}`);
  await peer.send("job.dead", long, { headers, contentEncoding: "gzip" });
  await peer.send("job.dead", new Uint8Array([71, 114, 252, 110]), { contentEncoding: "latin1" });
  await peer.send("job.dead", new Uint8Array([255, 254, 0]));
  const found = async (text) =>
    (await api("dead", { text, zone: "Asia/Tokyo" })).letters.map(({ preview }) =>
      preview.slice(0, 8)
    );
  const texts = ["NO_STOCK", " 0123456789ab ", "no_stock Sold out", "squeezed", "é far €"];
  for (const text of [...texts, "Mar 4 14:06:07"]) {
    assert.deepEqual(await found(text), ["squeezed"], text);
  }
  assert.deepEqual([await found("grün"), await found("3 bytes")], [["Grün"], ["3 bytes"]]);
  assert.deepEqual(await found("absent"), []);
});

const troubledBroker = shared(async (use) => {
  const node = use(await privateBroker());
  const peer = use(await connectPeer(node.url));
  const own = use(await reader(node.url));
  await fill(peer, "slow", 150);
  return { node, peer, own };
});

Deno.test("a reader of a quorum queue waits for a leader that is slow, whose queue seems empty", async () => {
  const { node, own, peer } = await troubledBroker();
  const leader = (action) => node.ctl("eval", `sys:${action}('%2F_slow.dead').`);
  await leader("suspend");
  assert.equal(await peer.depth("slow.dead"), 0);
  const listed = own.list("slow");
  await until("the reader's turn", async () => {
    const channel = (await peer.connection.createChannel()).on("error", () => {});
    return await channel.checkQueue("warren.overflow.slow.dead").catch(() => false);
  });
  await leader("resume");
  assert.deepEqual(await listed, numbers(150));
});

Deno.test("a reader of a quorum queue takes no letter during an alarm, and can still purge all", async () => {
  await using fixture = await troubledBroker.take();
  const { node, own } = fixture;
  await node.alarm(true);
  await assert.rejects(own.list("slow"), /accepts no publishes: low on memory/);
  assert.equal(await purgeDead(own.session, { queue: "slow" }, {}), 150);
});
