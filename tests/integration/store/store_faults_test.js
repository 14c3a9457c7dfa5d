// Trouble with one key, the driver or a worker, while the store itself is up.

import assert from "node:assert/strict";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { pathToFileURL } from "node:url";
import manifest from "../../../deno.json" with { type: "json" };
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { functions } from "../../support/numbered.js";
import { postgres } from "../../support/postgres.js";
import { CHECKOUT, WARREN } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { redis } from "../../support/redis.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const RETRY = "retry: { attempts: 2, delay: 30 }";
const ONCE = `{ idempotency: true, ${RETRY} }`;

/** How the name of an idempotency key's entry ends. */
const storedAs = (id) => `=${id}`;
const redisKey = ({ vhost }, id) => `warren:entry:${vhost.name}:once:${storedAs(id)}`;

const send = (peer, queue, id) => peer.send(queue, { id }, { messageId: id });
const call = (peer, queue, id) => peer.call(queue, { id }, { messageId: id });

/** The message "bad" spends its attempts without running, amid calls to `once` that succeed. */
async function failsAlone({ peer }, host, seen, queue) {
  const good = (n) => call(peer, "once", `good ${queue} ${n}`);
  const [replies] = await Promise.all([times(8, good), send(peer, queue, "bad")]);
  assert.deepEqual(replies.filter(({ error }) => error), []);
  const outages = () => host.find({ event: "store_down" }).map(({ message }) => message);
  await until("a dead letter", async () => outages().length || await peer.depth(`${queue}.dead`));
  assert.deepEqual(outages(), []);
  const { json, headers } = await peer.take(`${queue}.dead`);
  assert.deepEqual([json.id, headers["warren-attempts"], seen.of("bad")], ["bad", 2, []]);
}

async function wrongType() {
  await using seen = witness();
  await using server = await redis();
  const sources = {
    once: seen.source(ONCE),
    limited: seen.source(`{ rateLimit: { limit: 100, per: "1s" }, ${RETRY} }`),
  };
  await using fixture = await scene(functions(sources), { env: { WARREN_STORE: server.url } });
  await server.ask("SET", redisKey(fixture, "bad"), "not a hash");
  await server.ask("SET", `warren:bucket:${fixture.vhost.name}:limited`, "not a hash");
  for (const queue of Object.keys(sources)) await failsAlone(fixture, fixture.host, seen, queue);
}

async function takeover() {
  await using seen = witness();
  await using server = await redis();
  const env = { WARREN_STORE: server.url };
  const config = "{ idempotency: true, retry: { attempts: 1000, delay: 200, factor: 1 } }";
  await using fixture = await scene(functions({ once: seen.source(config) }), { env });
  seen.hold("orphan");
  await send(fixture.peer, "once", "orphan");
  await seen.saw("orphan");
  await fixture.host.kill();
  await server.ask("SET", redisKey(fixture, "bad"), "not a hash");
  await send(fixture.peer, "once", "bad");
  await fixture.startHost({ env });
  await seen.saw("orphan", 2);
}

/** A scene whose SQLite store refuses to write the entries for which `condition` holds. */
async function refusing(condition, sources) {
  const fixture = await scene(functions(sources));
  const database = new DatabaseSync(fixture.project.path(".warren/store.sqlite"));
  database.exec(`
    PRAGMA busy_timeout = 10000;
    CREATE TRIGGER refuse BEFORE INSERT ON entries WHEN ${condition}
    BEGIN SELECT RAISE(ABORT, 'not this one'); END`);
  database.close();
  return fixture;
}

async function refusedClaim() {
  await using seen = witness();
  await using fixture = await refusing(`NEW.key LIKE '%${storedAs("bad")}'`, {
    once: seen.source(ONCE),
  });
  await failsAlone(fixture, fixture.host, seen, "once");
}

async function refusedResult() {
  await using seen = witness();
  const handler = `async ({ id }, ctx) => {
    await report(id, ctx);
    if (id === "publishes") ctx.publish("out", id);
    return id;
  }`;
  await using fixture = await refusing("NEW.saved IS NOT NULL", {
    once: seen.source(ONCE, handler),
  });
  const { peer, host } = fixture;
  await peer.channel.assertQueue("out");
  const ids = ["returns", "publishes"];
  const replies = await Promise.all(ids.map((id) => call(peer, "once", id)));
  assert.deepEqual(replies.map(({ error }) => error), [undefined, undefined]);
  assert.equal((await host.stop()).code, 0);
  assert.deepEqual(ids.map((id) => seen.of(id).length), [1, 1]);
  assert.deepEqual(await Promise.all(["out", "once", "once.dead"].map(peer.depth)), [1, 0, 0]);
  assert.deepEqual(host.find({ event: "store_down" }), []);
  await host.logged({ level: /warn|error/, message: /not this one/ });
}

async function noDriver(driver, startServer) {
  await using server = await startServer();
  // Unlike deno.json, a plain import map needs an entry of its own for a package's subpaths.
  const own = Object.entries(manifest.imports).flatMap(([name, to]) =>
    to.startsWith(".")
      ? [[name, pathToFileURL(join(CHECKOUT, to)).href]]
      : [[name, to], [`${name}/`, `${to.replace(":", ":/")}/`]]
  );
  await using fixture = await scene({
    ...functions({ once: source("() => {}", { idempotency: true }), free: source(`() => "free"`) }),
    "host/imports.json": {
      imports: { ...Object.fromEntries(own), [driver]: "./broken.js" },
    },
    "host/deno.lock": Deno.readFileSync(join(CHECKOUT, "deno.lock")),
    "host/broken.js": `export const createClient = 0, RESP_TYPES = 0; export default 0;
      throw new Error("Damaged");`,
  }, { start: false });
  const host = await fixture.startHost({
    warren: WARREN.toSpliced(
      1,
      0,
      "--no-config",
      `--import-map=${fixture.project.path("host/imports.json")}`,
      `--lock=${fixture.project.path("host/deno.lock")}`,
    ),
    env: { WARREN_STORE: server.url },
  });
  assert.match((await host.logged({ event: "store_down" })).message, /driver/i);
  await send(fixture.peer, "once", "waits");
  assert.equal((await fixture.peer.call("free")).text, "free");
  assert.equal((await host.stop()).code, 0);
  assert.equal(await fixture.peer.depth("once"), 1);
}

async function mendedDuringClaim() {
  await using seen = witness();
  await using server = await redis();
  await using network = await proxy(server);
  const breakable = `
    if (await Deno.stat(new URL("_broken", import.meta.url)).catch(() => false)) {
      await report("load", {});
      throw new Error("Cannot load");
    }`;
  await using fixture = await scene(
    functions({ once: seen.source(ONCE) + breakable, ping: source("() => {}") }),
    { env: { WARREN_STORE: network.url } },
  );
  const { peer, host } = fixture;
  await peer.call("ping");
  fixture.project.write("functions/_broken", "");

  // One message starts a worker, which fails while the store has yet to answer the other's claim.
  const fail = seen.hold("load");
  await send(peer, "once", "starts");
  await seen.saw("load");
  network.freeze("toClient");
  await send(peer, "once", "claims");
  await until(
    "the claim",
    () => server.ask("EXISTS", redisKey(fixture, "claims")),
  );
  fail();
  await host.logged({ event: "down" });
  network.thaw();
  await peer.call("ping");

  fixture.project.write("functions/once.js", seen.source(ONCE));
  for (const id of ["starts", "claims"]) assert.equal((await seen.saw(id)).attempt, 1);
  assert.equal((await host.stop()).code, 0);
}

concurrentTests({
  "a store that is up fails only the message whose key has the wrong type in Redis": wrongType,
  "a store that is up lets a dead host's claim be taken over meanwhile": takeover,
  "a store that is up fails only the message whose claim SQLite refuses": refusedClaim,
  "a store that is up and refuses a result causes no rerun, and holds up no reply": refusedResult,
  "a store that is up is reported as down if its driver cannot be imported, and other functions serve":
    () => Promise.all([noDriver("@redis/client", redis), noDriver("pg", postgres)]),
  "a store that is up strands no message whose claim outlasts a worker that cannot start":
    mendedDuringClaim,
});
