// What is particular to the PostgreSQL store.

import assert from "node:assert/strict";
import { certificates } from "../../support/certificates.js";
import { times } from "../../support/function_source.js";
import { postgres } from "../../support/postgres.js";
import { proxy } from "../../support/proxy.js";
import { shared } from "../../support/shared.js";
import { HOUR, open } from "../../support/stores.js";
import { until } from "../../support/wait.js";

const entry = (key, ttl = HOUR) => ({ key, digest: "d", ttl });
const write = (store, id, version = 1) =>
  store.journal.write(
    { scope: "s", id },
    { version, state: "running", created: 1, details: "{}" },
    [{ position: version, key: `${version}`, data: Uint8Array.of(1) }],
  );

const server = shared(async (use) => ({ database: use(await postgres()).database }));
const newDatabase = async () => await (await server()).database();

async function started(url) {
  const store = await open(url);
  await store.heartbeat("a", HOUR);
  return store;
}

Deno.test("in PostgreSQL, old entries, hosts and buckets are removed", async () => {
  const { url, query } = await newDatabase();
  await using store = await started(url);
  await times(2500, (n) => store.save(entry(`${n}`, n ? 1 : HOUR), "a", Uint8Array.of(1), true));
  await store.take("bucket", { limit: 1, per: 1, burst: 1 }, 1);
  await store.heartbeat("gone", 1);
  const counts = ["entries", "hosts", "buckets"]
    .map((table) => `(SELECT count(*) FROM warren_${table})`);
  await until("the sweep", async () => {
    await store.heartbeat("a", HOUR);
    return (await query(`SELECT concat_ws(',', ${counts}) AS rows`)).rows[0].rows === "1,1,0";
  });
});

Deno.test("in PostgreSQL, writes that start together share one commit", async () => {
  const { url, query } = await newDatabase();
  await using store = await started(url);
  await times(200, (n) => write(store, `${n}`));
  assert.equal((await query("SELECT DISTINCT xmin::text FROM warren_runs")).rowCount, 1);
});

Deno.test("in PostgreSQL, an entry that is refused fails no other", async () => {
  const { url, query } = await newDatabase();
  await using store = await started(url);
  await query("ALTER TABLE warren_entries ADD CHECK (key <> '7')");
  const kinds = await times(
    20,
    (n) => store.claim(entry(`${n}`), "a", true).then(({ kind }) => kind, () => "refused"),
  );
  assert.deepEqual(kinds, Array(20).fill("claimed").with(7, "refused"));
});

Deno.test("in PostgreSQL, a journal write outlasts a crash of a server that does not sync commits", async () => {
  const settings = { synchronous_commit: "off", wal_writer_delay: "10s" };
  await using server = await postgres({ settings });
  await using store = await started(server.url);
  for (const version of [1, 2, 3]) assert.ok(await write(store, "run", version));
  await server.stop();
  await assert.rejects(store.heartbeat("a", HOUR));
  await server.start();
  assert.equal((await store.journal.items({ scope: "s", id: "run" }, 0)).length, 3);
});

Deno.test("when PostgreSQL goes silent, a heartbeat ends all that waits for it", async () => {
  await using network = await proxy(await newDatabase());
  await using store = await started(network.url);
  await Promise.all([write(store, "run"), store.journal.count("s"), store.journal.count("s")]);
  network.freeze();
  const results = await Promise.allSettled([
    store.heartbeat("a", HOUR),
    write(store, "run", 2),
    store.claim(entry("key"), "a", true),
    ...Array.from({ length: 20 }, () => store.journal.count("s")),
  ]);
  assert.deepEqual(results.filter(({ status }) => status !== "rejected"), []);
  network.thaw();
  assert.ok(await write(store, "run", 2));
});

Deno.test("sslmode means what it does to psql", async () => {
  await using tls = await certificates({ serverNames: "IP:127.0.0.1" });
  await using other = await certificates({ serverNames: "DNS:localhost" });
  const withCertificate = ({ server }) =>
    postgres({
      settings: { ssl: "on" },
      files: { "server.crt": server.cert, "server.key": server.key },
    });
  await using server = await withCertificate(tls);
  await using misnamed = await withCertificate(other);
  const isEncrypted = async ({ url, query }, options) => {
    const name = crypto.randomUUID();
    await using store = await open(`${url}?application_name=${name}&${options}`);
    await store.heartbeat("a", HOUR);
    const sql = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)";
    return (await query(`${sql} WHERE application_name = $1`, [name])).rows[0].ssl;
  };
  const trusting = ({ ca }, mode) => `sslmode=${mode}&sslrootcert=${ca}`;
  assert.equal(await isEncrypted(server, "sslmode=disable"), false);
  assert.ok(await isEncrypted(server, "sslmode=require"));
  assert.ok(await isEncrypted(server, trusting(tls, "verify-full")));
  assert.ok(await isEncrypted(misnamed, trusting(other, "verify-ca")));
  await assert.rejects(isEncrypted(server, "sslmode=verify-full"), /certificate|issuer/i);
  await assert.rejects(isEncrypted(server, trusting(other, "verify-ca")), /certificate|issuer/i);
  await assert.rejects(isEncrypted(misnamed, trusting(other, "verify-full")), /name/i);
  await assert.rejects(isEncrypted(await newDatabase(), "sslmode=require"), /does not support SSL/);
});
