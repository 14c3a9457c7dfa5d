// One conformance suite for every store, and what is particular to each.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { copyFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import * as fc from "fast-check";
import { decodeResult, encodeResult } from "../../../host/message/result.ts";
import { locateStore } from "../../../host/store/location.ts";
import { tempFolder } from "../../support/broker_folder.js";
import { times } from "../../support/function_source.js";
import { pgbouncer, postgres } from "../../support/postgres.js";
import { run } from "../../support/programs.js";
import { CHECKOUT } from "../../support/project.js";
import { redis } from "../../support/redis.js";
import { shared } from "../../support/shared.js";
import { AWKWARD_TEXTS, HOUR, open } from "../../support/stores.js";
import { until } from "../../support/wait.js";

const entry = (key, digest = "d", ttl = HOUR) => ({ key, digest, ttl });
const plain = ({ kind, saved }) => [kind, saved && Buffer.from(saved).toString("hex")];
const hex = (text) => new Uint8Array(Buffer.from(text, "hex"));

/** The rules of store.ts for one key. Hosts whose names start with "dead" have no lease. */
function model() {
  let row;
  return {
    claim({ digest, owner, flag: takeOver }) {
      const held = row?.owner && row.owner !== owner && !(takeOver && /^dead/.test(row.owner));
      if (row && row.digest !== digest && (held || row.saved)) return ["conflict", row.saved];
      if (row?.done) return ["done", row.saved];
      if (held) return ["busy", undefined];
      row = { digest, owner, saved: row?.saved };
      return ["claimed", row.saved];
    },
    save({ digest, owner, saved, flag: done }) {
      if (row?.done || (row && !done && row.owner !== owner)) return;
      row = { digest, saved, done, owner: done ? undefined : owner };
    },
    release({ owner, flag: keep }) {
      if (row?.owner === owner) row = keep && row.saved ? { ...row, owner: undefined } : undefined;
    },
  };
}

/** Two handles on one store, in which the hosts "a" and "b" have leases. */
async function twoHandles(use, setting) {
  const [one, two] = [use(await open(setting)), use(await open(setting))];
  const ids = await Promise.all([one.heartbeat("a", HOUR), two.heartbeat("b", HOUR)]);
  return { setting, one, two, ids };
}

const sqliteStore = shared(async (use) => {
  const folder = use(await tempFolder());
  const path = (name) => join(folder.path, name);
  return { path, ...await twoHandles(use, `sqlite:${path("shared")}`) };
});

const redisStore = shared(async (use) => {
  const server = use(await redis({ password: "p/ä?s#s%" }));
  return { server, ...await twoHandles(use, server.url) };
});

// Warren's transactions must not depend on these defaults.
const postgresServer = shared(async (use) => {
  const settings = { default_transaction_isolation: "serializable", extra_float_digits: -9 };
  return { database: use(await postgres({ password: "p/ä?s#s%", settings })).database };
});
const newDatabase = async () => await (await postgresServer()).database();

const STORES = {
  SQLite: sqliteStore,
  Redis: redisStore,
  PostgreSQL: shared(async (use) => twoHandles(use, (await newDatabase()).url)),
  PgBouncer: shared(async (use) => twoHandles(use, use(await pgbouncer(await newDatabase())).url)),
};

for (const [database, fixture] of Object.entries(STORES)) {
  Deno.test(`in the ${database} store, all who open it get one id`, async () => {
    const { ids: [first, second] } = await fixture();
    assert.equal(first, second);
  });

  Deno.test(`in the ${database} store, any series of operations agrees with the model`, async () => {
    const { one, two } = await fixture();
    const anyStep = fc.record({
      operation: fc.constantFrom("claim", "claim", "save", "release"),
      owner: fc.constantFrom("a", "b", "dead"),
      digest: fc.constantFrom("d", "d", "e"),
      saved: fc.constantFrom("00", "ff00c3", "0d0a"),
      flag: fc.boolean(),
    });
    let keys = 0;
    const agrees = async (steps) => {
      const [expected, key] = [model(), `model ${keys++}`];
      for (const step of steps) {
        const { operation, owner, digest, saved, flag } = step;
        const store = owner === "a" ? one : two;
        const actual = {
          claim: () => store.claim(entry(key, digest), owner, flag).then(plain),
          save: () => store.save(entry(key, digest), owner, hex(saved), flag),
          release: () => store.release(key, owner, flag),
        };
        assert.deepEqual(await actual[operation](), expected[operation](step));
      }
    };
    await fc.assert(fc.asyncProperty(fc.array(anyStep, { minLength: 4 }), agrees), {
      seed: 7,
      // Each step is a commit to disk there.
      numRuns: /^P/.test(database) ? 50 : 200,
    });
  });

  Deno.test(`in the ${database} store, a key is free when its owner's lease has run out`, async () => {
    const { one, two } = await fixture();
    await one.heartbeat("brief", HOUR);
    await one.claim(entry("leased"), "brief", true);
    assert.equal((await two.claim(entry("leased"), "b", true)).kind, "busy");
    await one.heartbeat("brief", 20);
    await until(
      "the key",
      async () => (await two.claim(entry("leased"), "b", true)).kind !== "busy",
    );
    assert.equal((await one.claim(entry("leased"), "a", true)).kind, "busy");
  });

  Deno.test(`in the ${database} store, an entry under its former key is waited for, and then moves`, async () => {
    const { one, two } = await fixture();
    const renamed = { ...entry("new name"), formerKey: "old name" };
    await one.save(entry("old name"), "a", hex("01"), false);
    assert.equal((await two.claim(renamed, "b", true)).kind, "busy");
    await one.release("old name", "a", true);
    assert.deepEqual(plain(await two.claim(renamed, "b", true)), ["claimed", "01"]);
    await two.release("new name", "b", false);
    assert.deepEqual(plain(await two.claim(renamed, "b", true)), ["claimed", undefined]);
  });

  Deno.test(`in the ${database} store, an entry is forgotten after its ttl, and not before`, async () => {
    const { one, two } = await fixture();
    const saved = Date.now();
    await one.save(entry("short", "d", 100), "a", hex("01"), true);
    const claim = () => two.claim(entry("short", "other"), "b", true);
    await until("the key", async () => (await claim()).kind === "claimed");
    assert.ok(Date.now() - saved >= 99);
  });

  Deno.test(`in the ${database} store, a bucket gives its burst, and then fills at its rate`, async () => {
    const { one, two } = await fixture();
    const slow = { limit: 1, per: HOUR, burst: 5 };
    assert.deepEqual(await one.take("slow", slow, 0), { granted: 0, left: 5, wait: 0 });
    assert.deepEqual(await one.take("slow", slow, 3), { granted: 3, left: 2, wait: 0 });
    const { granted, left, wait } = await two.take("slow", slow, 9);
    assert.deepEqual([granted, left, Math.round(wait / HOUR)], [2, 0, 1]);

    const [began, fast] = [Date.now(), { limit: 200, per: 1000, burst: 2 }];
    let total = 0;
    await until("tokens", async () => (total += (await one.take("fast", fast, 9)).granted) >= 20);
    assert.ok(total <= 2 + (Date.now() - began + 1) / 5);
  });

  Deno.test(`in the ${database} store, of two hosts that claim in opposite orders, one gets each key`, async () => {
    const { one, two } = await fixture();
    const keys = Array.from({ length: 600 }, (_, n) => `crossed ${n}`);
    const claim = (store, owner) => async (key) =>
      (await store.claim(entry(key), owner, true)).kind === "claimed" ? [key] : [];
    const won = [...keys.map(claim(one, "a")), ...keys.toReversed().map(claim(two, "b"))];
    assert.deepEqual((await Promise.all(won)).flat().sort(), keys.toSorted());
  });

  Deno.test(`in the ${database} store, of several processes, one gets each key and each token`, async () => {
    const { setting } = await fixture();
    const code = `
      const { locateStore } = await import(${
      JSON.stringify(join(CHECKOUT, "host/store/location.ts"))
    });
      const store = await locateStore(Deno.args[0], "/").open();
      const me = String(Deno.pid), won = [];
      // None starts before all are there.
      await store.take("gate", { limit: 1, per: 864e5, burst: 3 }, 1);
      while ((await store.take("gate", { limit: 1, per: 864e5, burst: 3 }, 0)).left) {
        await new Promise((resolve) => setTimeout(resolve, 5));
      }
      let tokens = 0;
      for (let n = 0; n < 200; n++) {
        const { kind } = await store.claim({ key: "race " + n, digest: "d", ttl: 864e5 }, me, false);
        if (kind === "claimed") won.push(n);
        tokens += (await store.take("race", { limit: 1, per: 864e5, burst: 250 }, 1)).granted;
      }
      await store.close();
      console.log(JSON.stringify({ won, tokens }));`;
    const race = () => run(Deno.execPath(), ["eval", code, setting], { cwd: CHECKOUT });
    const results = (await times(3, race)).map((text) => JSON.parse(text));
    const won = results.flatMap(({ won }) => won).sort((a, b) => a - b);
    assert.deepEqual(won, [...Array(200).keys()]);
    assert.equal(results.reduce((sum, { tokens }) => sum + tokens, 0), 250);
  });
}

Deno.test("in the PostgreSQL store, any text is a key of its own", async () => {
  const { one, two } = await STORES.PostgreSQL();
  for (const key of AWKWARD_TEXTS) {
    assert.equal((await one.claim(entry(key, key), "a", true)).kind, "claimed");
    await one.save(entry(key, key), "a", hex("01"), true);
    assert.deepEqual(plain(await two.claim(entry(key, key), "b", true)), ["done", "01"]);
    assert.equal((await one.take(key, { limit: 1, per: HOUR, burst: 1 }, 1)).granted, 1);
  }
});

const NEWER = /schema version 99, and this Warren knows \d. Upgrade Warren/;

Deno.test("only its owner can read a SQLite store, and a copy is another store", async () => {
  const { path } = await sqliteStore();
  {
    await using store = await open(`sqlite:${path("original")}`);
    await store.heartbeat("a", HOUR);
  }
  assert.equal(statSync(path("original")).mode & 0o077, 0);
  copyFileSync(path("original"), path("copy"));
  await using first = await open(`sqlite:${path("original")}`);
  await using copy = await open(`sqlite:${path("copy")}`);
  assert.notEqual(await first.heartbeat("a", 1), await copy.heartbeat("a", 1));
});

Deno.test("in the SQLite store, old entries, hosts and buckets are removed", async () => {
  const { path } = await sqliteStore();
  await using store = await open(`sqlite:${path("swept")}`);
  await times(2500, (n) => store.save(entry(`${n}`, "d", n ? 1 : HOUR), "a", hex("01"), true));
  await store.take("bucket", { limit: 1, per: 1, burst: 1 }, 1);
  await store.heartbeat("gone", 1);
  using database = new DatabaseSync(path("swept"));
  const rows = () =>
    ["entries", "hosts", "buckets"].map((table) =>
      database.prepare(`SELECT * FROM ${table}`).all().length
    );
  await until(rows, async () => await store.heartbeat("a", HOUR) && `${rows()}` === "1,1,0");
});

Deno.test("in the SQLite store, a file of version 1 is read, and a newer one is refused", async () => {
  const { path } = await sqliteStore();
  using database = new DatabaseSync(path("fixture"));
  // Never change this: files like it are in use.
  database.exec(`
      CREATE TABLE identity (id TEXT NOT NULL);
      CREATE TABLE hosts (name TEXT PRIMARY KEY, expires INTEGER NOT NULL);
      CREATE TABLE buckets (key TEXT PRIMARY KEY, tokens REAL, at INTEGER, expires INTEGER NOT NULL);
      CREATE TABLE entries (key TEXT PRIMARY KEY, digest TEXT NOT NULL, owner TEXT, saved BLOB,
        done INTEGER NOT NULL, expires INTEGER NOT NULL);
      CREATE INDEX entries_by_age ON entries (expires);
      INSERT INTO identity VALUES ('0123456789abcdef');
      INSERT INTO entries VALUES ('old', 'd', NULL, x'c0ffee', 1, 9000000000000);
      INSERT INTO buckets VALUES ('old', 2.5, 9000000000000, 9000000000000);
      PRAGMA user_version = 1;`);
  await readsVersion1(`sqlite:${path("fixture")}`);
  database.exec("PRAGMA user_version = 99");
  await using store = await open(`sqlite:${path("fixture")}`);
  await assert.rejects(store.heartbeat("a", 1), NEWER);
});

async function readsVersion1(setting) {
  await using store = await open(setting);
  assert.match(await store.heartbeat("a", 1), /0123456789abcdef/);
  assert.deepEqual(plain(await store.claim(entry("old"), "a", true)), ["done", "c0ffee"]);
  assert.equal((await store.take("old", { limit: 1, per: HOUR, burst: 9 }, 9)).granted, 2);
}

Deno.test("in the Redis store, every key but the store's id and version expires", async () => {
  await using fixture = await redisStore.take();
  const { one, server } = fixture;
  // One of each kind, beside whatever other tests have left.
  await one.claim(entry("claimed"), "a", true);
  await one.save(entry("saved"), "a", hex("01"), true);
  await one.take("bucket", { limit: 1, per: HOUR, burst: 1 }, 1);
  const keys = await server.ask("KEYS", "*");
  const client = await server.connect();
  const lives = await Promise.all(keys.map((key) => client.pTTL(key)));
  client.destroy();
  const lasting = keys.filter((_, index) => lives[index] === -1);
  assert.deepEqual(lasting.sort(), ["warren:id", "warren:schema"]);
});

Deno.test("in the Redis store, keys of version 1 are read, and a newer version is refused", async () => {
  await using server = await redis({ password: "p/ä?s#s%" });
  // Never change these: keys like them are in use.
  await server.ask("MSET", "warren:schema", "1", "warren:id", "redis-0123456789abcdef");
  await server.ask(
    "HSET",
    "warren:entry:old",
    "digest",
    "d",
    "done",
    "1",
    "saved",
    Buffer.from("c0ffee", "hex"),
  );
  await server.ask("HSET", "warren:bucket:old", "tokens", "2.5", "at", "9000000000000");
  await readsVersion1(server.url);
  await server.ask("SET", "warren:schema", "99");
  await using store = await open(server.url);
  await assert.rejects(store.heartbeat("a", 1), NEWER);
});

Deno.test("a bad WARREN_STORE is refused without being quoted", () => {
  for (
    const bad of [
      "redis://:hunter2/x@h",
      "redis://:hunter2%@h",
      "mysql://:hunter2@h",
      "hunter2",
      "postgres://me:1/hunter2@h/d",
      "postgres://me:1?hunter2@h/d",
      "postgres://me:hunter2%@h",
      "postgres://me:hunter2@h/d?sslmode=prefer",
    ]
  ) {
    assert.throws(
      () => locateStore(bad, "/"),
      ({ message }) => /^WARREN_STORE/.test(message) && !/hunter2/.test(message),
    );
  }
  assert.equal(locateStore("valkey://me:hunter2@h:1/2", "/").name, "redis://h:1/2");
  assert.equal(
    locateStore("postgresql://me:hunter2@h/d?password=hunter2", "/").name,
    "postgresql://h/d",
  );
});

Deno.test("a result that version 1 saved is still read", () => {
  const result = {
    reply: { properties: { contentType: Buffer.from("text/plain") }, body: hex("6f6b") },
    publications: [
      { target: "q", delay: 0, properties: { messageId: Buffer.from("m") }, body: hex("00ff") },
      { target: { exchange: "x", routingKey: "k" }, delay: 5, properties: {}, body: hex("") },
    ],
  };
  function plain(key, value) {
    return this[key] instanceof Uint8Array ? [...this[key]] : value;
  }
  // Never change these bytes.
  const saved = hex(
    "0000000d80000a746578742f706c61696e000000026f6b000000187b22746172676574223a2271222c226465" +
      "6c6179223a307d000000040080016d0000000200ff000000367b22746172676574223a7b2265786368616e67" +
      "65223a2278222c22726f7574696e674b6579223a226b227d2c2264656c6179223a357d000000020000000000" +
      "00",
  );
  const shown = (value) => JSON.parse(JSON.stringify(value, plain));
  assert.deepEqual(shown(decodeResult(saved)), shown(result));
  assert.deepEqual([...encodeResult(result)], [...saved]);
});
