import assert from "node:assert/strict";
import { sharedIsAtLeast } from "../../support/broker.js";
import { scene } from "../../support/scene.js";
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

Deno.test("what is missing is created as config says", async (t) => {
  const { durable } = await leastDurability();
  await using it = await scene(functions({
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
  }));

  await t.step("a queue has the stated arguments and no others", async () => {
    const queues = await queuesOf(it.vhost);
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
    await it.peer.channel.assertQueue("plain");
    await it.peer.channel.assertQueue("small", { arguments: LIMITS });
    await it.peer.channel.assertQueue("quorum", { arguments: QUORUM });
  });

  await t.step("each kind of exchange routes what matches, and nothing else", async () => {
    const { channel } = it.peer;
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
      if (taker) assert.equal((await it.peer.call([exchange, key], "", { headers })).text, taker);
      else await it.peer.send([exchange, key], "", { headers, mandatory: true });
    }
    assert.equal(returned, 4);
  });
});

Deno.test("what exists is used as it is, unless config says otherwise", async (t) => {
  const { durable } = await leastDurability();
  const LONG = "q".repeat(200);
  const odd = { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "it's", ...LIMITS };
  const ttl = (value) => ({ arguments: { "x-message-ttl": value } });
  /** The declaration that came first, the function's config.queue, and the conflict if any. */
  const cases = {
    transient: [{ durable }, {}],
    quorum: [{ arguments: { ...QUORUM, "x-delivery-limit": 50, "x-max-length": 9 } }, {}],
    fleeting: [{ autoDelete: true }, { durable: true }],
    agrees: [{ durable, arguments: odd }, ttl(3e9)],
    classic: [{}, { type: "classic" }],
    ttl: [{ autoDelete: true, arguments: odd }, ttl(5), /x-message-ttl = 3000000000.* says 5/],
    late: [
      { arguments: odd },
      { arguments: { "x-max-priority": 9 } },
      /x-max-priority = 5.* says 9/,
    ],
    unset: [{}, ttl(5), /x-message-ttl.* says 5/],
    ...!durable && { durable: [{ durable }, { durable: true }, /durable = false.* says true/] },
    type: [{ durable, arguments: odd }, { type: "quorum" }, /x-queue-type = classic/],
    untype: [{ arguments: QUORUM }, { type: "classic" }, /x-queue-type = quorum/],
    long: [ttl(1), { name: LONG, ...ttl(5) }, /x-message-ttl.* says 5/],
  };
  const configs = Object.entries(cases).map(([name, [, queue]]) => [name, { queue }]);
  await using it = await scene(
    functions({
      ...Object.fromEntries(configs),
      bound: { exchange: "old" },
      builtin: { exchange: { name: "amq.direct", type: "direct" } },
      clash: { exchange: { name: "old", type: "direct" } },
      invalid: { queue: ttl("soon") },
      waits: { queue: { declare: false } },
    }),
    { start: false },
  );
  const { channel } = it.peer;
  for (const [name, [options, queue]] of Object.entries(cases)) {
    await channel.assertQueue(queue.name ?? name, options);
    await it.peer.send(queue.name ?? name, "", { replyTo: it.peer.replyQueue, expiration: 9e6 });
  }
  await channel.assertExchange("old", "fanout", { durable: false, alternateExchange: "other" });
  const host = await it.startHost();
  const complaint = (name, cause) =>
    host.logged({ function: name, level: "error", message: cause });

  for (const [name, [, , conflict]] of Object.entries(cases)) {
    await t.step(`${name} ${conflict ? "is refused" : "serves what was waiting"}`, async () => {
      if (!conflict) {
        await until(name, () => it.peer.replies.some(({ text }) => text === name));
        return assert.deepEqual(host.find({ function: name, level: /warn|error/ }), []);
      }
      const { message } = await host.logged({ function: name });
      assert.match(message, conflict);
      assert.ok(message.includes(`functions/${name}.js`), message);
      assert.equal((await channel.checkQueue(cases[name][1].name ?? name)).consumerCount, 0);
    });
  }

  await t.step("a dead queue takes the type of the queue that was found", async () => {
    const queues = await queuesOf(it.vhost);
    assert.equal(queues["quorum.dead"].type, "quorum");
    assert.equal(queues["agrees.dead"].type, "classic");
  });

  await t.step("exchanges follow the same rule", async () => {
    assert.equal((await it.peer.call(["old", "x"])).text, "bound");
    assert.equal((await it.peer.call(["amq.direct", "builtin"])).text, "builtin");
    await complaint("clash", /functions\/clash.js.*"old" exists with type = fanout.* says direct/);
  });

  await t.step("an argument that the broker refuses is named", async () => {
    await complaint("invalid", /functions\/invalid.js.*x-message-ttl/);
  });

  await t.step("declare: false waits for someone else to create the queue", async () => {
    await complaint("waits", /functions\/waits.js.*does not exist.*declare is false/);
    assert.equal((await queuesOf(it.vhost)).waits, undefined);
    await channel.assertQueue("waits");
    assert.equal((await it.peer.call("waits")).text, "waits");
  });
});

Deno.test("a user who may not configure serves what an administrator has declared", async () => {
  await using it = await scene(
    functions({ ready: { queue: { durable: true }, exchange: "amq.topic" }, bare: {}, half: {} }),
    { start: false },
  );
  for (const queue of ["ready", "ready.dead", "half"]) await it.peer.channel.assertQueue(queue);
  const host = await it.startHost(await it.vhost.addUser({ configure: "^$" }));
  assert.equal((await it.peer.call(["amq.topic", "ready"])).text, "ready");
  await host.logged({ function: "bare", message: /create the queue "bare".*ACCESS_REFUSED/ });
  await host.logged({ function: "half", message: /create the queue "half.dead".*ACCESS_REFUSED/ });
  assert.equal((await host.stop()).code, 0);
});

Deno.test("two hosts on the same functions", async (t) => {
  await using it = await scene({
    "functions/work.js": `export const config = { concurrency: 1 };
      export default async (input, { call, log }) => {
        log.info("took " + input);
        if (input === "long") await call("gate");
      };`,
    "functions/news.js": `export const config = { exchange: "news", broadcast: true };
      export default (input) => console.log(input);`,
  }, { start: false });
  const hosts = await Promise.all([it.startHost(), it.startHost()]);
  const counts = (message) => hosts.map((host) => host.find({ message }).length);
  const total = (message) => counts(message).reduce((a, b) => a + b);

  await t.step("share a queue, and a busy one is given nothing", async () => {
    await it.peer.channel.assertQueue("gate");
    await it.peer.send("work", "long");
    const gate = await it.peer.take("gate");
    for (let count = 0; count < 6; count++) await it.peer.call("work", "short");
    await until("the log", () => total(/took/) === 7);
    assert.deepEqual(counts("took short"), counts("took long").map((busy) => busy ? 0 : 6));

    await it.peer.send("work", "long");
    const other = await it.peer.take("gate");
    await until("the log", () => total("took long") === 2);
    assert.deepEqual(counts("took long"), [1, 1]);
    for (const { properties: { replyTo, correlationId } } of [gate, other]) {
      await it.peer.send(replyTo, "", { correlationId });
    }
  });

  await t.step("both get a broadcast, and take their queues with them", async () => {
    await it.peer.send(["news", "news"], "extra");
    for (const host of hosts) await host.logged({ function: "news", message: "extra" });
    await Promise.all(hosts.map((host) => host.stop()));
    assert.deepEqual(counts("extra"), [1, 1]);
    const names = Object.keys(await queuesOf(it.vhost));
    assert.deepEqual(names.filter((name) => name.startsWith("warren.broadcast")), []);
  });
});
