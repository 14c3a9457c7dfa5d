import assert from "node:assert/strict";
import { freePort, privateBroker } from "../../support/broker.js";
import { certificates } from "../../support/certificates.js";
import { startHost } from "../../support/host.js";
import { peer as connect } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const FILES = {
  "functions/echo.js": `export const config = { routingKey: "say" };
    export default (text) => text;`,
  "functions/later.js": `export default ({ delay }, { publish }) =>
    publish("out", "delayed", { delay });`,
  "functions/caller.js": `import { setTimeout as sleep } from "node:timers/promises";
    export const config = { timeout: "5m" };
    export default async (_, { log, call }) => {
      log.info("waiting");
      while (!await Deno.stat("functions/_call").catch(() => false)) await sleep(10);
      const answer = call("echo", "after all");
      log.info("called");
      return await answer;
    };`,
  "functions/failing.js": `
    import { PermanentError } from "warren";
    import { setTimeout as sleep } from "node:timers/promises";
    export const config = { timeout: "5m", retry: { attempts: 2, delay: 1 } };
    export default async ({ permanent, gate }, { log, attempt }) => {
      log.info("began");
      while (!await Deno.stat(new URL(gate, import.meta.url)).catch(() => false)) await sleep(10);
      log.info("failing");
      throw permanent ? new PermanentError("No") : new Error("No");
    };`,
};

const proxiedScene = shared(async (use) => {
  const fixture = use(await scene(FILES, { start: false }));
  const network = use(await proxy(fixture.vhost));
  const host = await fixture.startHost({ url: `${network.url}?heartbeat=1` });
  const { peer } = fixture;
  await peer.channel.assertQueue("out");
  const answers = async () => assert.equal((await peer.call("echo", "hi")).text, "hi");
  const next = (pattern) => host.logged(pattern, host.find(pattern).length + 1);
  return { ...fixture, network, host, answers, next };
});

Deno.test("a host recovers from a deleted queue, with its bindings", async () => {
  const { host, peer, vhost } = await proxiedScene();
  await peer.channel.deleteQueue("echo");
  await host.logged({ message: /Consuming echo was interrupted: the broker cancelled/ });
  await until(
    "a new consumer",
    async () => (await vhost.queues()).find(({ name }) => name === "echo")?.consumers,
  );
  assert.equal((await peer.call(["warren", "say"], "hi")).text, "hi");
});

Deno.test("a host recovers from a broker that goes silent", async () => {
  const { answers, network, next } = await proxiedScene();
  const noticed = next({ message: /Lost the connection.*[Hh]eartbeat/ });
  network.freeze();
  await noticed;
  network.thaw();
  await answers();
});

Deno.test("a host recovers from a cut before a retry or a dead letter is confirmed", async () => {
  const fixture = await proxiedScene();
  const { answers, host, network, peer } = fixture;
  for (const permanent of [true, false]) {
    const messageId = `cut-${permanent}`;
    await peer.send("failing", { permanent, gate: `_${messageId}` }, { messageId });
    await host.logged({ message: "began", messageId });
    network.freeze("toBroker");
    fixture.project.write(`functions/_${messageId}`, "");
    await host.logged({ message: "failing", messageId });
    network.cut();
    network.thaw();
    assert.equal((await peer.take("failing.dead")).properties.messageId, messageId);
    await answers();
  }
});

Deno.test("a message outlasts more cuts than its delivery limit, and stale work is aborted", async () => {
  const held = (config) =>
    `export const config = ${config};
    export default async (_, { log, signal, publish, message }) => {
      log.info("began", { redelivered: message.redelivered });
      publish("out", "stale");
      await new Promise((resolve) => signal.onabort = resolve);
      log.info("aborted");
    };`;
  const queues = { plain: {}, policed: {}, ordered: { "x-delivery-limit": 4 } };
  await using fixture = await scene({
    "functions/plain.js": held("{}"),
    "functions/policed.js": held("{}"),
    "functions/ordered.js": held(`{ orderBy: () => "one" }`),
  }, { start: false });
  const { peer, vhost } = fixture;
  await vhost.api("PUT", `/policies/${vhost.name}/limit`, {
    pattern: "^policed$",
    definition: { "delivery-limit": 3 },
  });
  await peer.channel.assertQueue("out");
  for (const [name, traits] of Object.entries(queues)) {
    await peer.channel.assertQueue(name, { arguments: { "x-queue-type": "quorum", ...traits } });
    await peer.send(name, "hold", { messageId: name, persistent: true });
  }
  await using network = await proxy(vhost);
  const host = await fixture.startHost({ url: network.url });
  const each = (message, count) =>
    Promise.all(Object.keys(queues).map((messageId) => host.logged({ message, messageId }, count)));

  await each("began", 1);
  for (let cuts = 1; cuts <= 22; cuts++) {
    network.cut();
    await each("aborted", cuts);
    // Each has the tag that a stale run had, and none of those acked it or was charged.
    for (const { attempt, redelivered } of await each("began", cuts + 1)) {
      assert.deepEqual([attempt, redelivered], [1, true]);
    }
  }
  await host.kill();
  for (const name of Object.keys(queues)) {
    await until("it to be back", async () => await peer.depth(name) > 0);
    assert.equal(await peer.depth("out") + await peer.depth(`${name}.dead`), 0);
  }
});

const tlsScene = shared(async (use) => {
  const tls = use(await certificates({ serverNames: "DNS:localhost" }));
  const stranger = use(await certificates());
  const port = freePort();
  const broker = use(
    await privateBroker({
      started: false,
      config: [
        ...tls.brokerConfig(port),
        "auth_mechanisms.1 = PLAIN",
        "auth_mechanisms.2 = EXTERNAL",
        "ssl_cert_login_from = common_name",
      ],
      plugins: ["rabbitmq_auth_mechanism_ssl"],
    }),
  );
  const files = use(await project(FILES));
  const own = { certfile: tls.client.cert, keyfile: tls.client.key };
  const secure = (query, name = "localhost") =>
    `amqps://${name}:${port}?${new URLSearchParams(query)}`;
  const host = use(
    await startHost(files, secure({ cacertfile: tls.ca, ...own }), {
      ready: false,
    }),
  );
  await host.logged({ message: /Cannot connect.*Trying again/ });
  await broker.start();
  await host.logged({ event: "ready" });
  return { tls, stranger, broker, files, own, secure, host };
});

Deno.test("a host waits for its broker to start, and connects with a client certificate", async () => {
  const { broker, host } = await tlsScene();
  await host.logged({ message: /Cannot connect.*Trying again/ });
  await using peer = await connect(broker.url);
  const large = "x".repeat(500_000);
  assert.equal((await peer.call("echo", large)).text, large);
});

Deno.test("a client can log in by its certificate alone", async () => {
  const { files, own, secure, tls } = await tlsScene();
  const call = (query) => {
    const url = secure({ cacertfile: tls.ca, ...own, ...query }, "nobody:wrong@localhost");
    return files.run(["call", "echo", "hi"], { env: { AMQP_URL: url } });
  };
  assert.equal((await call({ auth_mechanism: "external" })).stdout, "hi\n");
  assert.match((await call({})).stderr, /refused the login/);
});

Deno.test("a client refuses an unknown CA or a wrong name, and needs its certificate", async () => {
  const { files, own, secure, stranger, tls } = await tlsScene();
  const urls = [
    secure(own),
    secure({ cacertfile: stranger.ca, ...own }),
    secure({ cacertfile: tls.ca, ...own }, "127.0.0.1"),
    secure({ cacertfile: tls.ca, ...own, server_name_indication: "other.test" }),
    secure({ cacertfile: tls.ca }),
  ];
  await Promise.all(urls.map(async (AMQP_URL, index) => {
    const { code, stderr } = await files.run(["call", "echo", "hi"], { env: { AMQP_URL } });
    assert.equal(code, 1, AMQP_URL);
    // The broker may reset the connection before its alert has been read.
    assert.match(stderr, index < 4 ? /TLS failed/ : /Cannot connect/);
  }));
});

Deno.test("a host serves again after its broker restarts, which delays survive", async () => {
  const { broker } = await tlsScene();
  {
    await using peer = await connect(broker.url);
    // Until the restart drops its transient message, the queue has no room for the delayed one.
    const limits = { "x-max-length": 1, "x-overflow": "reject-publish" };
    await peer.channel.assertQueue("out", { arguments: limits });
    await peer.send("out", "blocker");
    await peer.call("later", { delay: 2000 });
  }
  await broker.stop();
  await broker.start();
  await using peer = await connect(broker.url);
  assert.equal((await peer.take("out")).text, "delayed");
});

Deno.test("a host holds its work during a memory alarm, and can stop during one", async () => {
  await using fixture = await tlsScene.take();
  const { broker, files, host } = fixture;
  await using peer = await connect(broker.url);
  await peer.channel.assertQueue("nested");
  await peer.send("caller", "", { replyTo: "nested" });
  await host.logged({ message: "waiting" });
  const args = ["--shutdown-timeout", "500ms"];
  await using leaving = await startHost(files, broker.url, { args });
  const ids = ["a", "b", "c", "d"];
  for (const messageId of ids) {
    await peer.send("failing", { permanent: true, gate: "_alarm" }, { messageId });
  }
  await leaving.logged({ message: "began" });
  await broker.alarm(true);
  // Large, since the broker may still take a connection's first small message.
  const options = { env: { AMQP_URL: broker.url }, input: "x".repeat(2 ** 20) };
  const sent = await files.run(["send", "echo", "-", "--timeout", "8s"], options);
  assert.match(sent.stderr, /accepts no publishes: low on memory[^]*warren: .*low on memory/);
  files.write("functions/_alarm", "");
  await leaving.logged({ message: "failing" });
  assert.equal((await leaving.stop()).code, 1);
  assert.deepEqual(host.find({ event: "dead_letter" }), []);
  await host.logged({ message: /broker accepts no publishes.*memory/ });
  files.write("functions/_call", "");
  await host.logged({ message: "called" });
  await broker.alarm(false);
  assert.equal((await peer.take("nested")).text, "after all");
  for (const messageId of ids) await host.logged({ event: "dead_letter", messageId });
});

Deno.test("a message at its delivery limit is kept, though its queue is full", async () => {
  await using fixture = await scene({
    "functions/f.js": `export const config = { concurrency: 1 };
      export default (text, { log }) => text === "worn" && new Promise(() => log.info("began"));`,
  }, { start: false });
  const { peer } = fixture;
  const limits = { "x-delivery-limit": 3, "x-max-length": 1, "x-overflow": "reject-publish" };
  await peer.channel.assertQueue("f", { arguments: { "x-queue-type": "quorum", ...limits } });
  await peer.send("f", "worn", { persistent: true });
  for (let returns = 0; returns < 3; returns++) {
    const channel = await peer.connection.createChannel();
    await until("the message", () => channel.get("f"));
    if (returns === 2) {
      await until("a full queue", () => peer.send("f").then(() => false, () => true));
    }
    await channel.close();
  }
  const host = await fixture.startHost();
  await host.logged({ message: "began" });
  await host.kill();
  await until("the message", async () => (await peer.take("f")).text === "worn");
});
