import assert from "node:assert/strict";
import { sharedIsAtLeast } from "../../support/broker.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

/** One function for each config. Each replies with its own name. */
function functions(configs) {
  return Object.fromEntries(
    Object.entries(configs).map(([name, config]) => [
      `functions/${name}.js`,
      `export const config = ${JSON.stringify(config)}; export default (_, ctx) => ctx.name;`,
    ]),
  );
}

async function queuesOf(vhost) {
  return Object.fromEntries((await vhost.queues()).map((queue) => [queue.name, queue]));
}

/** A queue is transient wherever the broker allows that, which is before 4.3. */
const leastDurability = async () => ({ durable: await sharedIsAtLeast("4.3") });

const LIMITS = { "x-message-ttl": 3e9, "x-max-length": 10, "x-max-priority": 5 };
const QUORUM = { "x-queue-type": "quorum" };

const createdScene = shared(async (use) => {
  const { durable } = await leastDurability();
  const fixture = use(
    await scene(functions({
      plain: {},
      limited: { queue: { name: "small", arguments: LIMITS } },
      quorum: { queue: { type: "quorum" } },
      passing: { queue: { durable }, exchange: { name: "brief", durable: false } },
      keyed: { routingKey: "orders.*" },
      direct: { exchange: { name: "d", type: "direct" }, routingKey: ["a", "b"] },
      // It starts first, and must not make the exchange a topic.
      early: { exchange: "shared" },
      late: { exchange: { name: "shared", type: "direct" } },
      fanout: { exchange: { name: "f", type: "fanout" } },
      all: { exchange: "h", match: { all: { a: 1, "x-b": true } } },
      any: { exchange: "h", match: { any: { c: "1", d: "2" } } },
    })),
  );
  return { ...fixture, durable };
});

Deno.test("a missing queue is created with the stated arguments and no others", async () => {
  const { durable, peer, vhost } = await createdScene();
  const queues = await queuesOf(vhost);
  const traits = (name) => {
    // RabbitMQ 4 records the default type as an argument.
    const { type, durable, autoDelete, arguments: { "x-queue-type": _, ...rest } } = queues[name];
    return [type, durable, autoDelete, rest];
  };
  assert.deepEqual(traits("plain"), ["classic", true, false, {}]);
  assert.deepEqual(traits("small"), ["classic", true, false, LIMITS]);
  assert.deepEqual(traits("quorum"), ["quorum", true, false, {}]);
  assert.deepEqual(traits("passing"), ["classic", durable, false, {}]);
  assert.equal(queues["plain.dead"].type, "classic");
  assert.equal(queues["quorum.dead"].type, "quorum");
  assert.equal(queues["passing.dead"].durable, true);
  await peer.channel.assertQueue("plain");
  await peer.channel.assertQueue("small", { arguments: LIMITS });
  await peer.channel.assertQueue("quorum", { arguments: QUORUM });
});

Deno.test("each kind of exchange routes what matches, and nothing else", async () => {
  const { peer } = await createdScene();
  const { channel } = peer;
  const kinds = { warren: "topic", d: "direct", f: "fanout", h: "headers", shared: "direct" };
  for (const [name, type] of Object.entries(kinds)) await channel.assertExchange(name, type);
  await channel.assertExchange("brief", "topic", { durable: false });
  const routes = [
    ["", "quorum", {}, "quorum"],
    ["brief", "passing", {}, "passing"],
    ["warren", "orders.new", {}, "keyed"],
    ["warren", "orders.new.eu", {}],
    ["d", "a", {}, "direct"],
    ["d", "b", {}, "direct"],
    ["d", "direct", {}],
    ["f", "anything", {}, "fanout"],
    ["h", "", { a: 1, "x-b": true }, "all"],
    ["h", "", { a: 1 }],
    ["h", "", { d: "2" }, "any"],
    ["h", "", { d: "3" }],
  ];
  let returned = 0;
  channel.on("return", () => returned++);
  for (const [exchange, key, headers, taker] of routes) {
    if (taker) assert.equal((await peer.call([exchange, key], "", { headers })).text, taker);
    else await peer.send([exchange, key], "", { headers, mandatory: true });
  }
  assert.equal(returned, 4);
});

const LONG = "q".repeat(200);
const ODD = { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "it's", ...LIMITS };
const ttl = (value) => ({ arguments: { "x-message-ttl": value } });
/** The declaration that came first, the function's config.queue, and the conflict if any. */
const casesFor = (durable) => ({
  transient: [{ durable }, {}],
  quorum: [{ arguments: { ...QUORUM, "x-delivery-limit": 50, "x-max-length": 9 } }, {}],
  fleeting: [{ autoDelete: true }, { durable: true }],
  agrees: [{ durable, arguments: ODD }, ttl(3e9)],
  classic: [{}, { type: "classic" }],
  ttl: [{ autoDelete: true, arguments: ODD }, ttl(5), /x-message-ttl = 3000000000.* says 5/],
  late: [
    { arguments: ODD },
    { arguments: { "x-max-priority": 9 } },
    /x-max-priority = 5.* says 9/,
  ],
  unset: [{}, ttl(5), /x-message-ttl.* says 5/],
  ...!durable && { durable: [{ durable }, { durable: true }, /durable = false.* says true/] },
  type: [{ durable, arguments: ODD }, { type: "quorum" }, /x-queue-type = classic/],
  untype: [{ arguments: QUORUM }, { type: "classic" }, /x-queue-type = quorum/],
  long: [ttl(1), { name: LONG, ...ttl(5) }, /x-message-ttl.* says 5/],
});

const existingScene = shared(async (use) => {
  const { durable } = await leastDurability();
  const cases = casesFor(durable);
  const configs = Object.entries(cases).map(([name, [, queue]]) => [name, { queue }]);
  const fixture = use(
    await scene(
      functions({
        ...Object.fromEntries(configs),
        bound: { exchange: "old" },
        builtin: { exchange: { name: "amq.direct", type: "direct" } },
        clash: { exchange: { name: "old", type: "direct" } },
        invalid: { queue: ttl("soon") },
        waits: { queue: { declare: false } },
      }),
      { start: false },
    ),
  );
  const { channel } = fixture.peer;
  for (const [name, [options, queue]] of Object.entries(cases)) {
    await channel.assertQueue(queue.name ?? name, options);
    await fixture.peer.send(queue.name ?? name, "", {
      replyTo: fixture.peer.replyQueue,
      expiration: 9e6,
    });
  }
  await channel.assertExchange("old", "fanout", { durable: false, alternateExchange: "other" });
  const host = await fixture.startHost();
  const complaint = (name, cause) =>
    host.logged({ function: name, level: "error", message: cause });
  return { ...fixture, cases, channel, host, complaint };
});

for (const [name, [, , conflict]] of Object.entries(casesFor(false))) {
  Deno.test(`the existing queue "${name}" ${conflict ? "is refused" : "serves what was waiting"}`, async () => {
    const { cases, channel, host, peer } = await existingScene();
    // One case needs a transient queue.
    if (!cases[name]) return;
    if (!conflict) {
      await until(name, () => peer.replies.some(({ text }) => text === name));
      return assert.deepEqual(host.find({ function: name, level: /warn|error/ }), []);
    }
    const { message } = await host.logged({ function: name });
    assert.match(message, conflict);
    assert.ok(message.includes(`functions/${name}.js`), message);
    assert.equal((await channel.checkQueue(cases[name][1].name ?? name)).consumerCount, 0);
  });
}

Deno.test("a dead queue takes the type of the queue that was found", async () => {
  const { vhost } = await existingScene();
  const queues = await queuesOf(vhost);
  assert.equal(queues["quorum.dead"].type, "quorum");
  assert.equal(queues["agrees.dead"].type, "classic");
});

Deno.test("an existing exchange is used as it is, unless config says otherwise", async () => {
  const { complaint, peer } = await existingScene();
  assert.equal((await peer.call(["old", "x"])).text, "bound");
  assert.equal((await peer.call(["amq.direct", "builtin"])).text, "builtin");
  await complaint("clash", /functions\/clash.js.*"old" exists with type = fanout.* says direct/);
});

Deno.test("an argument that the broker refuses is named", async () => {
  const { complaint } = await existingScene();
  await complaint("invalid", /functions\/invalid.js.*x-message-ttl/);
});

Deno.test("declare: false waits for someone else to create the queue", async () => {
  const { channel, complaint, peer, vhost } = await existingScene();
  await complaint("waits", /functions\/waits.js.*does not exist.*declare is false/);
  assert.equal((await queuesOf(vhost)).waits, undefined);
  await channel.assertQueue("waits");
  assert.equal((await peer.call("waits")).text, "waits");
});

Deno.test("a user who may not configure serves what an administrator has declared", async () => {
  await using fixture = await scene(
    functions({ ready: { queue: { durable: true }, exchange: "amq.topic" }, bare: {}, half: {} }),
    { start: false },
  );
  for (const queue of ["ready", "ready.dead", "half"]) {
    await fixture.peer.channel.assertQueue(queue);
  }
  const host = await fixture.startHost(await fixture.vhost.addUser({ configure: "^$" }));
  assert.equal((await fixture.peer.call(["amq.topic", "ready"])).text, "ready");
  await host.logged({ function: "bare", message: /create the queue "bare".*ACCESS_REFUSED/ });
  await host.logged({ function: "half", message: /create the queue "half.dead".*ACCESS_REFUSED/ });
  assert.equal((await host.stop()).code, 0);
});

const twoHostScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/work.js": `export const config = { concurrency: 1 };
      export default async (input, { call, log }) => {
        log.info("took " + input);
        if (input === "long") await call("gate");
      };`,
      "functions/news.js": `export const config = { exchange: "news", broadcast: true };
      export default (input) => console.log(input);`,
    }, { start: false }),
  );
  const hosts = await Promise.all([fixture.startHost(), fixture.startHost()]);
  const counts = (message) => hosts.map((host) => host.find({ message }).length);
  const total = (message) => counts(message).reduce((a, b) => a + b);
  return { ...fixture, hosts, counts, total };
});

Deno.test("two hosts share a queue, and a busy one is given nothing", async () => {
  const { counts, peer, total } = await twoHostScene();
  await peer.channel.assertQueue("gate");
  await peer.send("work", "long");
  const gate = await peer.take("gate");
  for (let count = 0; count < 6; count++) await peer.call("work", "short");
  await until("the log", () => total(/took/) === 7);
  assert.deepEqual(counts("took short"), counts("took long").map((busy) => busy ? 0 : 6));

  await peer.send("work", "long");
  const other = await peer.take("gate");
  await until("the log", () => total("took long") === 2);
  assert.deepEqual(counts("took long"), [1, 1]);
  for (const { properties: { replyTo, correlationId } } of [gate, other]) {
    await peer.send(replyTo, "", { correlationId });
  }
});

Deno.test("two hosts both get a broadcast, and take their queues with them", async () => {
  await using fixture = await twoHostScene.take();
  const { counts, hosts, peer, vhost } = fixture;
  await peer.send(["news", "news"], "extra");
  for (const host of hosts) await host.logged({ function: "news", message: "extra" });
  await Promise.all(hosts.map((host) => host.stop()));
  assert.deepEqual(counts("extra"), [1, 1]);
  const names = Object.keys(await queuesOf(vhost));
  assert.deepEqual(names.filter((name) => name.startsWith("warren.broadcast")), []);
});
