import assert from "node:assert/strict";
import { CallError, connect } from "warren/client";
import { parseAddresses } from "../../../host/broker/connection/address.ts";
import { Session } from "../../../host/broker/connection/session.ts";
import { privateBroker } from "../../support/broker.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { nodeProjectWithClient } from "../../support/npm_packages.js";
import { run } from "../../support/programs.js";
import { project } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const FILES = {
  "functions/echo.js": source("(input) => input"),
  "functions/count.js": source("async function* (to) { for (let n = 0; n < to; n++) yield n; }"),
  "functions/refuse.js": source(
    `(code) => { console.log("ran " + code); throw { name: "PermanentError", message: "No", code } }`,
  ),
  "functions/left.js": source(`(tag, ctx) => (console.log(tag), ctx.deadline - Date.now())`, {
    timeout: "1h",
  }),
};

/** Its clock is an hour behind the host's, or ahead of it. */
const ON_NODE = `
  import assert from "node:assert/strict";
  import { CallError, connect } from "warren/client";
  const now = Date.now;
  Date.now = () => now() + Number(process.argv[3]);
  const client = await connect(process.argv[2], { timeout: "10m" });
  const left = await client.call("left", "skew " + process.argv[3]);
  for (const value of [{ n: 2n ** 64n }, "é", 30, new Uint8Array([255, 0])]) {
    assert.deepEqual(await client.call("echo", value), value);
  }
  await assert.rejects(client.call("refuse", "mine"), (e) => e instanceof CallError && e.code === "mine");
  await assert.rejects(client.call("nowhere"), { code: "unroutable" });
  await assert.rejects(client.call("silent", 1, { timeout: 50 }), { code: "timeout" });
  await assert.rejects(client.call("silent", 1, { signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
  const counted = [];
  for await (const n of client.stream("count", 300)) counted.push(n);
  assert.deepEqual(counted, [...Array(300).keys()]);
  // One stream is left, and one is still open at the close. Neither may keep the process alive.
  for await (const _ of client.stream("count", 1e9)) break;
  await client.stream("count", 1e9).next();
  await client.send("silent", 1, { delay: 10 });
  const waiting = assert.rejects(client.call("silent"), { code: "unavailable" });
  await client.close();
  await waiting;
  console.log(left);`;

const clientScene = shared(async (use) => {
  const fixture = use(await scene(FILES));
  const { peer, vhost } = fixture;
  const client = use(await connect(vhost.url, { timeout: "45s" }));
  await peer.channel.assertQueue("silent");
  const answer = ({ properties: { replyTo, correlationId } }, body) =>
    peer.send(replyTo, body, { correlationId });
  return { ...fixture, client, answer };
});

concurrentTests({
  "warren/client: each kind of value comes back as it went": async () => {
    const { client } = await clientScene();
    const values = [30, "30", "", "é", false, null, undefined, [1], { n: 2n ** 64n }];
    for (const value of [...values, new Uint8Array([255, 0])]) {
      assert.deepEqual(await client.call("echo", value), value);
    }
  },
  "warren/client: a foreign reply with no label can be read as bytes": async () => {
    const { answer, client, peer } = await clientScene();
    await peer.channel.assertQueue("binary");
    const reply = client.call("binary", "", { body: "bytes" });
    await answer(await peer.take("binary"), new Uint8Array([255, 0]));
    assert.deepEqual(await reply, new Uint8Array([255, 0]));
    await assert.rejects(client.call("binary", "", { body: "raw" }), { code: "bad_input" });
  },
  "warren/client: an error reply is a CallError with its code and id": async () => {
    const { client, host } = await clientScene();
    const error = await client.call("refuse", "sold_out").catch((error) => error);
    assert.ok(error instanceof CallError);
    assert.deepEqual([error.code, error.message], ["sold_out", "No"]);
    await host.logged({ id: error.id });
  },
  "warren/client: a missing queue or exchange fails without waiting, and hurts no other call":
    async () => {
      const { client } = await clientScene();
      const targets = ["nowhere", { exchange: "none" }, { exchange: "amq.topic", routingKey: "x" }];
      const others = times(50, (n) => client.call("echo", n));
      for (const target of targets) {
        await assert.rejects(client.call(target, 1, { timeout: "1h" }), { code: "unroutable" });
      }
      await assert.rejects(client.send("nowhere", 1), { code: "unroutable" });
      await assert.rejects(client.send("nowhere", 1, { delay: "1h" }), { code: "unroutable" });
      assert.deepEqual(await others, await times(50, (n) => n));
    },
  "warren/client: what cannot be sent is refused, with its cause": async () => {
    const { client } = await clientScene();
    for (const options of [{ delay: "1s" }, { replyTo: "me" }, { timout: 1 }]) {
      const message = new RegExp(Object.keys(options)[0]);
      await assert.rejects(client.call("echo", 1, options), { code: "bad_input", message });
    }
    await assert.rejects(client.call("echo", new Map()), { code: "bad_input" });
    await assert.rejects(client.call("echo", "x".repeat(2 ** 24 + 1)), { code: "too_large" });
    await assert.rejects(connect("amqp://127.0.0.1:1"), { code: "unavailable" });
  },
  "warren/client: a stray stream message whose id cannot be sent back hurts no call": async () => {
    const { answer, client, peer, vhost } = await clientScene();
    await peer.channel.assertQueue("strays");
    const reply = client.call("strays", "");
    const request = await peer.take("strays");
    using cleanup = new DisposableStack();
    // amqplib cannot write an id that is not UTF-8. As text, this one is over 255 bytes.
    const session = await Session.open(parseAddresses(vhost.url)[0], "test");
    cleanup.defer(() => session.end());
    const messageId = new Uint8Array(100).fill(0xff);
    const properties = { type: "warren.stream.ping", replyTo: "warren.reply.x", messageId };
    const stray = { properties, body: new Uint8Array() };
    await session.publisher.send("", request.properties.replyTo, stray, true);
    await answer(request, "answered");
    assert.equal(await reply, "answered");
  },
  "warren/client: late and duplicate replies reach no other call": async () => {
    const { answer, client, peer } = await clientScene();
    const requests = await peer.collect("manual");
    await client.call("echo");
    await assert.rejects(client.call("manual", "a", { timeout: 300 }), { code: "timeout" });
    const ask = async (text) => {
      const result = client.call("manual", text);
      const request = await until(text, () => requests.find((one) => one.text === text));
      for (const earlier of requests) if (earlier !== request) await answer(earlier, "stale");
      await answer(request, `${text}!`);
      await answer(request, "again");
      return await result;
    };
    assert.deepEqual([await ask("b"), await ask("c")], ["b!", "c!"]);
  },
  "warren/client: a signal ends the wait with its reason, and sends nothing if it came first":
    async () => {
      const { client, peer } = await clientScene();
      const requests = await peer.collect("aborted");
      const [controller, reason] = [new AbortController(), new Error("enough")];
      const { signal } = controller;
      const result = client.call("aborted", "first", { signal }).catch((error) => error);
      await until("the request", () => requests.length);
      controller.abort(reason);
      assert.equal(await result, reason);
      await assert.rejects(client.send("aborted", "never", { signal }), reason);
      await client.send("aborted", "last");
      await until("the event", () => requests.length > 1);
      assert.deepEqual(requests.map(({ text }) => text), ["first", "last"]);
    },
  "warren/client: a delayed event is persistent, and never early": async () => {
    const { client, peer } = await clientScene();
    await peer.channel.assertQueue("later");
    const start = Date.now();
    await client.send("later", { a: 1 }, { delay: 400, headers: { b: 2 } });
    const { json, headers, properties } = await peer.take("later");
    assert.ok(Date.now() - start >= 400);
    assert.deepEqual([json, headers.b, properties.deliveryMode], [{ a: 1 }, 2, 2]);
  },
  "warren/client: a lost connection fails the calls in it, and the next call waits for another":
    async () => {
      const { peer, vhost } = await clientScene();
      await using network = await proxy(vhost);
      await using own = await connect(network.url, { timeout: "1h" });
      const requests = await peer.collect("cut");
      const result = assert.rejects(own.call("cut"), { code: "unavailable" });
      await until("the request", () => requests.length);
      network.refuse();
      network.cut();
      await result;
      await assert.rejects(own.call("echo", 1, { timeout: 50 }), { code: "unavailable" });
      const next = own.call("echo", 2);
      network.accept();
      assert.equal(await next, 2);
      network.freeze();
      await assert.rejects(own.call("echo", 1, { timeout: 50 }), { code: "timeout" });
      network.thaw();
      await own.close();
      await assert.rejects(own.call("echo"), { code: "unavailable", message: /closed/ });
    },
  "warren/client: a request past its deadline does not run": async () => {
    const { client, host, peer } = await clientScene();
    for (const at of [Date.now() - 1, Date.now() - 1.5, `${Date.now() - 1}`]) {
      const headers = { "warren-deadline": at };
      assert.equal((await peer.call("left", "too late", { headers })).error, "expired");
    }
    const left = await client.call("left", "in time", { timeout: "2m" });
    assert.ok(left > 60_000 && left <= 120_001, `${left}`);
    await host.logged({ message: "in time" });
    assert.deepEqual(host.find({ message: "too late" }), []);
  },
  "warren/client: a function's own code of expired is not taken for clock skew": async () => {
    const { client, host } = await clientScene();
    await assert.rejects(client.call("refuse", "expired"), { code: "expired" });
    await client.call("refuse", "after").catch(() => {});
    await host.logged({ message: "ran after" });
    assert.equal(host.find({ message: "ran expired" }).length, 1);
  },
  "warren/client: on Node it works with a clock that is wrong, and the process ends after close":
    async () => {
      const fixture = await clientScene();
      const { host, vhost } = fixture;
      const cwd = await nodeProjectWithClient(fixture.project, "node");
      fixture.project.write("node/main.js", ON_NODE);
      const left = async (skew) => Number(await run("node", ["main.js", vhost.url, skew], { cwd }));
      const [behind, ahead] = await Promise.all([left("-3600000"), left("3600000")]);
      assert.ok(behind > 500_000 && behind <= 600_001, `${behind}`);
      assert.ok(ahead > 3_500_000 && ahead <= 3_600_000, `${ahead}`);
      await host.logged({ message: "skew -3600000" });
      assert.equal(host.find({ message: "skew -3600000" }).length, 1);
    },
});

Deno.test("a broker restart in mid-call ends every call, and later ones work", async () => {
  await using broker = await privateBroker();
  await using files = await project({
    "functions/slow.js": source(
      `async (n) => { if (n >= 0) console.log("began"), await sleep(3000); return n }`,
      { http: "POST /slow" },
    ),
  });
  await using host = await startHost(files, broker.url);
  await using client = await connect(broker.url, { timeout: "1h" });
  const { origin } = await host.logged({ event: "gateway" });
  const overHttp = async (n) => {
    const headers = { "content-type": "application/json" };
    const response = await fetch(`${origin}/slow`, { method: "POST", headers, body: `${n}` });
    const body = await response.json();
    return response.ok ? body : `${response.status} ${body.error.code}`;
  };
  const direct = (n) => client.call("slow", n).catch(({ code }) => `503 ${code}`);

  // With an hour's timeout, a call that the restart did not end would hang the test.
  const calls = times(200, (n) => n % 2 ? direct(n) : overHttp(n));
  await host.logged({ message: "began" }, 32);
  await broker.kill();
  const results = await calls;
  assert.deepEqual(results.filter((result, n) => result !== n && result !== "503 unavailable"), []);
  assert.ok(results.includes("503 unavailable"));
  assert.equal(await overHttp(-1), "503 unavailable");

  const during = direct(-2);
  await broker.start();
  assert.equal(await during, -2);
  await until("the gateway to answer", async () => await overHttp(-3) === -3);
});
