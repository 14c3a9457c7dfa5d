import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { hex, rawClient, short } from "../../support/broker_frames.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const range = (count) => Array.from({ length: count }, (_, index) => index);

const edgeScene = shared(async (use) =>
  use(
    await scene({
      "functions/half.ts": source(`() => {
      throw Object.assign(new Error("😀".slice(0, 1)), { name: "PermanentError", code: "\\ud83d" });
    }`),
      "functions/many.ts": source(`({ to, count, delay }, ctx) => {
      for (let index = 0; index < count; index++) ctx.publish(to, index, { delay });
    }`),
      "functions/broken.ts": source("() => {}", { queue: "elsewhere" }, `throw new Error("down");`),
      "functions/eu.ts": source(`() => "eu"`, {
        exchange: "regions",
        match: { all: { region: "eu" } },
      }),
      "functions/both.ts": source(`(_, ctx) => Promise.all(["us", "eu"].map((region) =>
      ctx.call({ exchange: "regions" }, "", { headers: { region } }).catch(({ code }) => code)))`),
      "functions/shown.ts": source(
        `(_, { http }) => {
      console.dir(http.headers);
      console.table([http.headers]);
      console.trace(http.headers);
      console.assert(false, "%o", http.headers);
      console.log("%s shown", "all");
    }`,
        { http: "GET /shown" },
      ),
      "functions/strict.ts": `export default () => {};
      export const config = { input: { "~standard": { validate: () => ({ issues: [{ message: "No" }] }) } } };`,
    }),
  )
);

concurrentTests({
  "half of a character in an error does not keep its event from the dead letters": async () => {
    const { peer } = await edgeScene();
    await peer.send("half");
    const { headers } = await peer.take("half.dead");
    assert.deepEqual([headers["warren-error"], headers["warren-error-message"]], [
      "\ufffd",
      "\ufffd",
    ]);
  },
  "a replyTo with a slash and bytes that are not UTF-8 does not end the host": async () => {
    const { host, peer, vhost } = await edgeScene();
    using raw = await rawClient(vhost.url);
    const replyTo = short([...Array(90).fill(0xe9), 0x2f, 0x78]);
    await raw.send("eu", Buffer.concat([hex("0200"), replyTo]), "x");
    assert.equal((await peer.call("eu")).text, "eu");
    assert.deepEqual(host.find({ function: "eu", level: "error" }), []);
  },
  "thousands of delayed messages all arrive, once, through queues that did not exist": async () => {
    const { peer } = await edgeScene();
    const arrived = await peer.collect("later");
    assert.equal(
      (await peer.call("many", { to: "later", count: 2000, delay: 200 })).error,
      undefined,
    );
    await until("all of them", () => arrived.length >= 2000);
    assert.deepEqual(arrived.map(({ json }) => json).sort((a, b) => a - b), range(2000));
  },
  "what a full queue had no room for follows in order": async () => {
    const { host, peer } = await edgeScene();
    await peer.channel.assertQueue("narrow", { maxLength: 3, overflow: "reject-publish" });
    const reply = peer.call("many", { to: "narrow", count: 12 });
    await host.logged({ function: "many", message: /Waiting for room/ });
    const arrived = [];
    await peer.channel.consume("narrow", ({ content }) => arrived.push(Number(content)), {
      noAck: true,
    });
    assert.equal((await reply).error, undefined);
    await until("all of them", () => arrived.length >= 12);
    assert.deepEqual(arrived, range(12));
  },
  "a function that has not loaded is not taken for a queue of its name": async () => {
    const { host, peer } = await edgeScene();
    await peer.channel.assertQueue("broken");
    await peer.send("many", { to: "broken", count: 1 });
    await host.logged({
      event: "retry",
      code: "unroutable",
      cause: /"broken" has not loaded/,
    });
    assert.equal(await peer.depth("broken"), 0);
  },
  "of two requests that differ only in a header, just the returned one is unroutable": async () => {
    const { peer } = await edgeScene();
    assert.deepEqual((await peer.call("both")).json, ["unroutable", "eu"]);
  },
  "no console method shows a caller's credentials": async () => {
    const { host } = await edgeScene();
    const { origin } = await host.logged({ event: "gateway" });
    await (await fetch(`${origin}/shown`, { headers: { authorization: "Bearer SECRETSECRET" } }))
      .text();
    await host.logged({ message: "all shown" });
    assert.equal(host.find({ function: "shown", message: /\*\*\*/ }).length, 4);
    assert.doesNotMatch(host.output(), /SECRETSECRET/);
  },
  "JSON under curl's default label is told to be labelled as JSON": async () => {
    const { peer } = await edgeScene();
    const contentType = "application/x-www-form-urlencoded";
    const { json } = await peer.call("strict", "{}", { contentType });
    assert.match(json.error.message, /read as bytes; if it is JSON, label it application\/json/);
  },
});

Deno.test("a call that is finishing at shutdown can still call other functions", async () => {
  const gate = Promise.withResolvers();
  await using web = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {} },
    () => gate.promise,
  );
  await using fixture = await scene({
    "functions/a.ts": source(`async (url, ctx) => {
      console.log("waiting");
      await (await fetch(url)).text();
      return await ctx.call("b") + await ctx.call("b");
    }`),
    "functions/b.ts": source(`(_, ctx) => ctx.call({ exchange: "warren", routingKey: "c" })`),
    "functions/c.ts": source("() => 21", { routingKey: "c" }),
  });
  const reply = fixture.peer.call("a", `http://127.0.0.1:${web.addr.port}`);
  await fixture.host.logged({ message: "waiting" });
  const stopped = fixture.host.stop();
  await until(
    "no consumers",
    async () => (await fixture.peer.channel.checkQueue("b")).consumerCount === 0,
  );
  gate.resolve(new Response());
  assert.equal((await reply).text, "42");
  assert.equal((await stopped).code, 0);
  assert.equal(await fixture.peer.depth("a"), 0);
});
