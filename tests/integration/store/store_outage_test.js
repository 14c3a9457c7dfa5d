import assert from "node:assert/strict";
import { freePort } from "../../support/broker.js";
import { certificates } from "../../support/certificates.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { postgres } from "../../support/postgres.js";
import { proxy } from "../../support/proxy.js";
import { redis } from "../../support/redis.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const PASSWORD = "hunter2-of-the-store";
const DIFFERENT = { level: "error", message: /different store.*Set WARREN_STORE/ };

async function outages(startServer) {
  await using seen = witness();
  await using server = await startServer({ password: PASSWORD });
  await using network = await proxy(server);
  await using fixture = await scene({
    // With one attempt, an attempt that was spent would be an error reply or a dead letter.
    "functions/once.js": seen.source("{ idempotency: true, retry: false }"),
    "functions/limited.js": seen.source("{ rateLimit: { limit: 100, per: 100 }, retry: false }"),
    "functions/ticks.js": seen.source('{ schedule: "* * * * * *" }', "() => {}"),
    "functions/free.js": seen.source("{}"),
  }, { start: false });
  const { peer } = fixture;
  await server.stop();
  const host = await fixture.startHost({
    env: { WARREN_STORE: network.url },
    args: ["--log-level", "debug"],
  });
  const toBoth = (how, id) =>
    Promise.all(["once", "limited"].map((queue) => how(queue, { id }, { messageId: id })));

  let count = 0;
  const waitsOut = async (id, mend) => {
    const replies = toBoth(peer.call, id);
    await host.logged({ event: "store_down" }, ++count);
    assert.equal((await peer.call("free", { id: "free" })).error, undefined);
    assert.deepEqual(seen.of(id), []);
    await mend();
    assert.deepEqual((await replies).map(({ error }) => error), [undefined, undefined]);
    assert.deepEqual(seen.of(id).map(({ attempt }) => attempt), [1, 1]);
  };
  await waitsOut("down at start", server.start);

  // This run ends while the store is silent. Its result must be recorded afterwards.
  const release = seen.hold("midway");
  const ask = () => peer.call("once", { id: "midway" }, { messageId: "midway" });
  const first = ask();
  await seen.saw("midway");
  network.freeze();
  release();
  await waitsOut("frozen", network.thaw);
  assert.equal((await first).text, (await ask()).text);
  assert.equal(seen.of("midway").length, 1);

  await server.stop();
  await waitsOut("restarted", server.start);

  // A tick is now waiting for the store too, since this takes seconds.
  network.freeze();
  await toBoth(peer.send, "at shutdown");
  await host.logged({ event: "store_down" }, ++count);
  assert.equal((await host.stop()).code, 0);
  const queues = ["once", "limited", "once.dead", "limited.dead"];
  assert.deepEqual(await Promise.all(queues.map(peer.depth)), [1, 1, 0, 0]);
  assert.deepEqual(seen.of("at shutdown"), []);
  assert.ok(!host.output().includes(PASSWORD));
}

async function moves(startServer, refusal) {
  await using seen = witness();
  await using server = await startServer({ password: PASSWORD });
  await using fixture = await scene({ "functions/once.js": seen.source("{ idempotency: true }") });
  const call = (id) => fixture.peer.call("once", { id }, { messageId: id });
  const wrong = await fixture.startHost({
    env: { WARREN_STORE: server.url.replace("@", "-not@") },
    ready: false,
  });
  const moved = await fixture.startHost({ env: { WARREN_STORE: server.url } });
  await moved.logged(DIFFERENT);
  await wrong.logged({ event: "store_down", message: refusal });
  await times(6, (n) => call(`before ${n}`));
  assert.ok(seen.of(/^before/).every(({ host }) => host === fixture.host.pid));

  await fixture.host.stop();
  await call("after");
  assert.equal(seen.of("after")[0].host, moved.pid);
  assert.ok(!(wrong.output() + moved.output()).includes(PASSWORD));
}

async function replaced() {
  await using seen = witness();
  await using fixture = await scene({ "functions/once.js": seen.source("{ idempotency: true }") });
  for (const suffix of ["", "-wal", "-shm"]) {
    fixture.project.remove(`.warren/store.sqlite${suffix}`);
  }
  const second = await fixture.startHost();
  await until("both hosts to serve", async () => {
    const id = crypto.randomUUID();
    await fixture.peer.send("once", { id }, { messageId: id });
    return (await fixture.peer.channel.checkQueue("once")).consumerCount === 2 &&
      seen.of(/./).some(({ host }) => host === second.pid);
  });
  await times(4, () => fixture.peer.call("once", { id: "both" }, { messageId: "both" }));
  assert.equal(seen.of("both").length, 1);
}

concurrentTests({
  "while Redis is down, frozen or restarting, messages wait and spend no attempt": () =>
    outages(redis),
  "while PostgreSQL is down, frozen or restarting, messages wait and spend no attempt": () =>
    outages(postgres),
  "a host with Redis is refused until all have moved to it": () => moves(redis, /WRONGPASS/),
  "a host with PostgreSQL is refused until all have moved to it": () =>
    moves(postgres, /password authentication failed/),
  "hosts agree anew when their store is replaced under them": replaced,
});

Deno.test("rediss:// is verified, and a private CA is named by DENO_CERT", async () => {
  await using tls = await certificates();
  const port = freePort();
  const { cert, key } = tls.server;
  const flags = { "port": port, "cert-file": cert, "key-file": key, "auth-clients": "no" };
  const more = Object.entries(flags).flatMap(([name, value]) => [`--tls-${name}`, `${value}`]);
  await using _server = await redis({ password: PASSWORD, more });
  await using fixture = await scene({
    "functions/once.js": source("() => crypto.randomUUID()", { idempotency: true }),
  }, { start: false });
  const env = { WARREN_STORE: `rediss://:${PASSWORD}@127.0.0.1:${port}` };

  const wary = await fixture.startHost({ env });
  assert.match((await wary.logged({ event: "store_down" })).message, /certificate|issuer/i);
  await wary.kill();

  await fixture.startHost({ env: { ...env, DENO_CERT: tls.ca } });
  const ask = async () => (await fixture.peer.call("once", "", { messageId: "one" })).text;
  const first = await ask();
  assert.match(first, /^[\da-f-]{36}$/);
  assert.equal(await ask(), first);
});
