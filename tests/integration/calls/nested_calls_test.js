import assert from "node:assert/strict";
import { connect } from "warren/client";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { need, PYTHON } from "../../support/programs.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

/** Calls the first of `via` with the rest. Each adds its deadline, or the error that it met. */
const HOP = `async ({ via: [next, ...via], options }, ctx) => [
  { name: ctx.name, deadline: ctx.deadline },
  ...next ? await ctx.call(next, { via }, options).catch(({ code, message }) => [{ code, message }]) : [],
]`;

const FILES = {
  "functions/a.js": source(HOP, { timeout: "1h", concurrency: 1, routingKey: "to.a" }),
  "functions/b.js": source(HOP, { timeout: "1h", queue: "queue_of_b" }),
  "functions/c.js": source(HOP, { timeout: "1h", routingKey: "to.c" }),
  "functions/fan.js": source(
    `({ to, inputs }, { call }) => Promise.all(inputs.map((input) => call(to, input)))`,
    { queue: "fan" },
  ),
  "functions/wait.js": source(
    `(n, { signal }) => typeof n === "number" ? n * 2 : new Promise((resolve) =>
      signal.onabort = () => resolve(console.log("aborted: " + signal.reason.name)))`,
    { timeout: "1h" },
  ),
};

const PIKA_SERVER = `
import sys, pika
channel = pika.BlockingConnection(pika.URLParameters(sys.argv[1])).channel()
def serve(channel, method, request, body):
    properties = pika.BasicProperties(correlation_id=request.correlation_id)
    channel.basic_publish("", request.reply_to, body.upper(), properties)
channel.basic_consume("shout", serve, auto_ack=True)
channel.start_consuming()`;

const hopScene = shared(async (use) => {
  await need("pika");
  const fixture = use(await scene(FILES));
  const client = use(await connect(fixture.vhost.url, { timeout: "2m" }));
  const last = async (input) => (await client.call("a", input)).at(-1);
  return { ...fixture, client, last };
});

concurrentTests({
  "ctx.call: goes three deep, by function name, within the first caller's deadline": async () => {
    const { client } = await hopScene();
    const hops = await client.call("a", { via: ["b", "c"] });
    assert.deepEqual(hops.map(({ name }) => name), ["a", "b", "c"]);
    // Each has a timeout of an hour.
    for (const { deadline } of hops) assert.ok(deadline <= Date.now() + 120_005);
    const [a, b] = await client.call("a", { via: ["b"], options: { timeout: "1m" } });
    assert.ok(b.deadline < a.deadline);
  },
  "ctx.call: fans out beyond the callee's concurrency": async () => {
    const { client } = await hopScene();
    const inputs = await times(200, (n) => n);
    assert.deepEqual(await client.call("fan", { to: "wait", inputs }), inputs.map((n) => n * 2));
  },
  "ctx.call: reaches a server that is not Warren": async () => {
    const { client, peer, vhost } = await hopScene();
    await peer.channel.assertQueue("shout");
    await using _server = new Deno.Command(PYTHON, { args: ["-c", PIKA_SERVER, vhost.url] })
      .spawn();
    assert.deepEqual(await client.call("fan", { to: "shout", inputs: ["a", "b"] }), ["A", "B"]);
  },
  "ctx.call: a cycle is an error that names its path": async () => {
    const { last } = await hopScene();
    const { code, message } = await last({ via: ["b", "c", "a"] });
    assert.equal(code, "cycle");
    assert.match(message, /a → queue_of_b → c → a$/);
    assert.equal((await last({ via: ["a"] })).code, "cycle");
  },
  "ctx.call: a cycle through an exchange ends too": async () => {
    const { client } = await hopScene();
    const via = Array(40).fill({ exchange: "warren", routingKey: "to.c" });
    assert.equal((await client.call("c", { via })).at(-1).code, "cycle");
  },
  "ctx.call: a missing queue and a silent one are errors that the function can catch": async () => {
    const { last, peer } = await hopScene();
    await peer.channel.assertQueue("silent");
    assert.equal((await last({ via: ["nowhere"] })).code, "unroutable");
    assert.equal((await last({ via: ["silent"], options: { timeout: 50 } })).code, "timeout");
  },
  "ctx.call: the callee's signal aborts at the first caller's deadline": async () => {
    const { client, host } = await hopScene();
    // On a slow machine the request can expire before it runs.
    await until("the abort", async () => {
      await client.call("fan", { to: "wait", inputs: ["hold"] }, { timeout: 700 }).catch(
        () => {},
      );
      return host.find({ message: "aborted: TimeoutError" }).length;
    });
  },
});
