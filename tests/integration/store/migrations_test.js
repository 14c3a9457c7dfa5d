import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { gunzipSync } from "node:zlib";
import { tempFolder } from "../../support/broker_folder.js";
import { times } from "../../support/function_source.js";
import { pgbouncer, postgres } from "../../support/postgres.js";
import { run } from "../../support/programs.js";
import { CHECKOUT } from "../../support/project.js";
import { shared } from "../../support/shared.js";
import { HOUR, open } from "../../support/stores.js";

const RUN = { scope: "s", id: "1" };
const ROW = { version: 1, state: "running", created: 1, details: "{}" };
const entry = (key) => ({ key, digest: "d", ttl: HOUR });

const server = shared(async (use) => ({ database: use(await postgres()).database }));
const newDatabase = async () => await (await server()).database();

/** A copy of a file that the store of commit c64902a wrote. Never change that file. */
function firstRelease(folder) {
  const path = join(folder.path, "store.sqlite");
  const packed = readFileSync(join(import.meta.dirname, "first_release.sqlite.gz"));
  writeFileSync(path, gunzipSync(packed));
  return path;
}

Deno.test("a SQLite store of the first release opens with every entry, and gains a journal", async () => {
  await using folder = await tempFolder();
  await using store = await open(`sqlite:${firstRelease(folder)}`);
  assert.match(await store.heartbeat("a", HOUR), /^sqlite-8006343e1d0910b5-/);
  const claim = (key) => store.claim(entry(key), "a", true);
  for (let n = 0; n < 20; n++) {
    assert.deepEqual(await claim(`done ${n}`), { kind: "done", saved: Uint8Array.of(n) });
  }
  assert.deepEqual(await claim("running"), { kind: "busy" });
  assert.deepEqual(await claim("unsent"), { kind: "claimed", saved: Uint8Array.fromHex("c0ffee") });
  assert.equal((await store.take("bucket", { limit: 1, per: 9e12, burst: 9 }, 9)).granted, 2);
  assert.ok(await store.journal.write(RUN, ROW, []));
});

Deno.test("hosts that migrate a SQLite store together leave what the first release needs", async () => {
  await using folder = await tempFolder();
  const path = firstRelease(folder);
  using old = new DatabaseSync(path);
  const layout = () =>
    old.prepare(`SELECT sql, user_version FROM sqlite_schema, pragma_user_version
      WHERE tbl_name IN ('identity', 'hosts', 'buckets', 'entries')`).all();
  const before = layout();
  const code = `
    const { locateStore } = await import("./host/store/location.ts");
    const store = await locateStore(Deno.args[0], "/").open();
    console.log(JSON.stringify(await store.journal.count("s")));`;
  const start = () => run(Deno.execPath(), ["eval", code, `sqlite:${path}`], { cwd: CHECKOUT });
  assert.deepEqual(await times(3, start), Array(3).fill("{}\n"));
  assert.deepEqual(layout(), before);

  old.exec("INSERT INTO migrations VALUES (99)");
  await assert.rejects(start(), /schema version 99.*Upgrade Warren/);
});

Deno.test("hosts that start together behind PgBouncer migrate once, and refuse a newer schema", async () => {
  await using bouncer = await pgbouncer(await newDatabase());
  await using cleanup = new AsyncDisposableStack();
  const stores = await times(8, async () => cleanup.use(await open(bouncer.url)));
  const ids = await Promise.all(stores.map((store, n) => store.heartbeat(`host ${n}`, HOUR)));
  assert.equal(new Set(ids).size, 1);

  await bouncer.query("INSERT INTO warren_migrations VALUES (99)");
  await assert.rejects(stores[0].heartbeat("a", 1), /schema version 99.*Upgrade Warren/);
});

Deno.test("a PostgreSQL store goes on from the migration that it has reached", async () => {
  const { url, query } = await newDatabase();
  await using store = await open(url);
  const id = await store.heartbeat("a", HOUR);
  await store.save(entry("kept"), "a", Uint8Array.of(1), true);
  await query(
    "DROP TABLE warren_runs, warren_items; DELETE FROM warren_migrations WHERE number > 1",
  );
  assert.equal(await store.heartbeat("a", HOUR), id);
  assert.equal((await store.claim(entry("kept"), "a", true)).kind, "done");
  assert.ok(await store.journal.write(RUN, ROW, []));
});

Deno.test("a login that may not create tables is told so, and works with the docs' grant", async () => {
  const { url, query } = await newDatabase();
  await query("CREATE ROLE app LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC");
  await using store = await open(url.replace("warren@", "app@"));
  await assert.rejects(store.heartbeat("a", HOUR), /this login may not create them/);

  await using owner = await open(url);
  const id = await owner.heartbeat("b", HOUR);
  await query(
    readFileSync(join(CHECKOUT, "docs/flow-control.md"), "utf8").match(/^GRANT [^;]+/m)[0],
  );
  assert.equal(await store.heartbeat("a", HOUR), id);
  assert.equal((await store.claim(entry("key"), "a", true)).kind, "claimed");
  assert.equal((await store.take("key", { limit: 1, per: 1, burst: 1 }, 1)).granted, 1);
  const items = [{ position: 1, key: "key", data: Uint8Array.of(1) }];
  assert.ok(await store.journal.write(RUN, { ...ROW, expires: 1 }, items));
  assert.equal(await store.journal.removeExpired(1), 1);
});
