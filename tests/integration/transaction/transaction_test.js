import assert from "node:assert/strict";
import pg from "pg";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { times } from "../../support/function_source.js";
import { pgbouncer, postgres } from "../../support/postgres.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const server = shared(async (use) => ({ database: use(await postgres()).database }));

const BOOK = `async ({ id, to = "receipts", before, after }, ctx) => {
  await ctx.tx.query("INSERT INTO bookings VALUES ($1)", [id]);
  ctx.publish(to, id);
  const nonce = await report(id, ctx);
  if (before === "swallow") await ctx.tx.query("SELECT 1 / 0").catch(() => {});
  if (before === "hang") await ctx.tx.query("SELECT pg_sleep(60)");
  if (before === "rollback") await ctx.tx.query("SELECT 1; ROLLBACK");
  if (after === "exit") pool.once("release", () => Deno.exit(1));
  if (after === "query") setTimeout(() => Promise.try(() => ctx.tx.query("SELECT 1")).catch(({ message }) => report(message, ctx)), 50);
  return nonce;
}`;

/** A scene whose functions all book into one database, which they reach at `url`. */
async function bookings(use, database, functions, url = database.url) {
  await database.query("CREATE TABLE bookings (id text)");
  const seen = use(witness());
  const files = Object.entries(functions).map(([name, [config, handler = BOOK, top = ""]]) => [
    `functions/${name}.js`,
    `import pg from "pg"; ${top}
     const pool = new pg.Pool({ connectionString: "${url}", max: 4 });
     ${seen.source(`{ transaction: pool, ${config} }`, handler)}`,
  ]);
  const fixture = use(await scene({ ...checkoutImports(), ...Object.fromEntries(files) }));
  return {
    ...fixture,
    seen,
    query: database.query,
    receipts: await fixture.peer.collect("receipts"),
    book: (name, id, more) => fixture.peer.call(name, { id, ...more }, { messageId: id }),
    rows: async (id) => (await database.query("SELECT FROM bookings WHERE id = $1", [id])).rowCount,
  };
}

async function documentedTable() {
  const page = await Deno.readTextFile(new URL("../../../docs/transactions.md", import.meta.url));
  return /```sql\n(CREATE TABLE warren_inbox[^`]+)/.exec(page)[1];
}

const shop = shared(async (use) =>
  await bookings(use, await (await server()).database(), {
    book: [""],
    fragile: [""],
    quick: ["timeout: 1000"],
    keyed: ["idempotency: { key: ({ id }) => id, ttl: 1500 }"],
    limited: ["orderBy: ({ id }) => id, rateLimit: { limit: 100, per: 1000 }, breaker: true"],
    stream: [
      "",
      `async function* ({ id }, { tx }) {
      for (const n of [1, 2]) yield (await tx.query("INSERT INTO bookings VALUES ($1)", [id]), n);
    }`,
    ],
    web: ['http: "POST /web", idempotency: true'],
    drizzle: [
      "",
      `async ({ id }, { tx }) => {
        const db = drizzle(tx);
        await db.transaction((inner) => inner.insert(table).values({ id }));
        await db.transaction(async (inner) => {
          await inner.insert(table).values({ id });
          inner.rollback();
        }).catch(() => {});
        if (id.endsWith("fails")) throw new Error("After the nested commit");
      }`,
      `import { drizzle } from "npm:drizzle-orm@0.45.4/node-postgres";
       import { pgTable, text } from "npm:drizzle-orm@0.45.4/pg-core";
       const table = pgTable("bookings", { id: text() });`,
    ],
    kysely: [
      "",
      `async ({ id }, { tx }) => {
        const db = new Kysely({ dialect: new PostgresDialect({ pool: tx }) });
        await db.transaction().execute((inner) => inner.insertInto("bookings").values({ id }).execute());
        if (id.endsWith("fails")) throw new Error("After the nested commit");
      }`,
      `import { Kysely, PostgresDialect } from "npm:kysely@0.29.10";`,
    ],
  })
);

concurrentTests({
  "duplicates run once, and get the same reply and the same publications": async () => {
    const { book, rows, seen, receipts } = await shop();
    const replies = await times(6, () => book("book", "a"));
    assert.equal(new Set(replies.map(({ text }) => text)).size, 1);
    assert.deepEqual([await rows("a"), seen.of("a").length], [1, 1]);
    const own = () => receipts.filter(({ text }) => text === "a");
    await until("the receipts", () => own().length === 6);
    assert.equal(new Set(own().map(({ properties }) => properties.messageId)).size, 1);
    assert.match((await book("book", "a", { other: 1 })).text, /bad_input.*different body/);
  },

  "a transaction goes with orderBy, rateLimit, breaker and a stream": async () => {
    const { book, rows } = await shop();
    const replies = await times(3, () => book("limited", "p"));
    assert.deepEqual(replies.map(({ error }) => error), [undefined, undefined, undefined]);
    for (const _ of [1, 2]) assert.deepEqual((await book("stream", "q")).json, [1, 2]);
    assert.deepEqual([await rows("p"), await rows("q")], [1, 2]);
  },

  "a message with no id is refused": async () => {
    assert.match((await (await shop()).peer.call("book", {})).text, /needs a messageId/);
  },

  "a throw, a crash and a timeout each roll back, and leave the key free": async () => {
    const { book, rows, seen, receipts, query } = await shop();
    seen.hold("b")("throw");
    assert.equal((await book("book", "b")).error, "failed");
    for (const _ of [1, 2]) seen.hold("c")("crash");
    assert.equal((await book("fragile", "c")).error, "crashed");
    assert.equal((await book("quick", "d", { before: "hang" })).error, "timeout");
    assert.deepEqual([await rows("b"), await rows("c"), await rows("d")], [0, 0, 0]);
    assert.ok(!receipts.some(({ text }) => "bcd".includes(text)));
    const sleeping = "SELECT FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(60)'";
    await until("the connection to end", async () => (await query(sleeping)).rowCount === 0);
    assert.equal((await book("book", "b")).error, undefined);
    assert.equal(await rows("b"), 1);
  },

  "a transaction limits its statements and silences, except where the database does": async () => {
    await using cleanup = new AsyncDisposableStack();
    const database = await (await server()).database();
    const url = `${database.url}?options=${encodeURIComponent("-c statement_timeout=77s")}`;
    const limits =
      `async (_, { tx }) => (await tx.query(\`SELECT current_setting('statement_timeout')
      AS statement, current_setting('idle_in_transaction_session_timeout') AS silence\`)).rows[0]`;
    const functions = { limits: ['timeout: "40s"', limits] };
    const { book } = await bookings((one) => cleanup.use(one), database, functions, url);
    for (const id of ["new connection", "used connection"]) {
      assert.deepEqual((await book("limits", id)).json, { statement: "77s", silence: "41s" });
    }
  },

  "a worker that dies just after its commit still has its result sent": async () => {
    await using cleanup = new AsyncDisposableStack();
    const database = await (await server()).database();
    const { book, rows, receipts } = await bookings((one) => cleanup.use(one), database, {
      book: [""],
    });
    assert.match((await book("book", "e", { after: "exit" })).json, /^[\da-f-]{36}$/);
    await until("the receipt", () => receipts.length > 0);
    assert.equal(await rows("e"), 1);
  },

  "a redelivery that has expired still sends what it had committed": async () => {
    const { book, peer, receipts } = await shop();
    const { text } = await book("book", "f");
    const late = { messageId: "f", headers: { "warren-deadline": 1000 } };
    assert.equal((await peer.call("book", { id: "f" }, late)).text, text);
    await until("both receipts", () => receipts.filter(({ text }) => text === "f").length === 2);
    assert.equal(
      (await peer.call("book", { id: "g" }, { ...late, messageId: "g" })).error,
      "expired",
    );
  },

  "a committed request whose publication fails is a dead letter that can be replayed later":
    async () => {
      const { book, peer, rows, warren, query, seen } = await shop();
      assert.equal((await book("keyed", "h", { to: "absent" })).error, "unroutable");
      const pinned = await query("SELECT FROM warren_inbox WHERE expires = 'infinity'");
      assert.equal(pinned.rowCount, 1);
      const arrived = await peer.collect("absent");
      assert.equal((await warren("dead", "replay", "keyed", "--all")).code, 0);
      await until("the publication", () => arrived.length > 0);
      assert.deepEqual([await rows("h"), seen.of("h").length], [1, 1]);
    },

  "a key is free again after its ttl": async () => {
    const { peer, rows } = await shop();
    const { text } = await peer.call("keyed", { id: "i" });
    await until("a new result", async () => (await peer.call("keyed", { id: "i" })).text !== text);
    assert.equal(await rows("i"), 2);
  },

  "a function cannot commit half, or use its client afterwards, unnoticed": async () => {
    const { book, rows, host, seen } = await shop();
    assert.equal((await book("book", "j", { before: "swallow" })).error, "failed");
    await host.logged({ messageId: "j", cause: /PostgreSQL had aborted/ });
    assert.match(
      (await book("book", "k", { before: "rollback" })).text,
      /ended Warren's transaction/,
    );
    assert.deepEqual([await rows("j"), await rows("k")], [0, 0]);
    await book("book", "l", { after: "query" });
    await seen.saw(/ctx.tx was used after/);
  },

  "a repeated HTTP request gets its reply only with the same credentials": async () => {
    const { host, rows } = await shop();
    const { origin } = await host.logged({ event: "gateway" });
    const post = async (authorization) => {
      const headers = { authorization, "idempotency-key": "m", "content-type": "application/json" };
      const response = await fetch(`${origin}/web`, {
        method: "POST",
        headers,
        body: '{"id":"m"}',
      });
      return [response.status, await response.text()];
    };
    const first = await post("ann");
    assert.deepEqual([await post("ann"), (await post("bob"))[0]], [first, 409]);
    assert.equal(await rows("m"), 1);
  },

  "Drizzle and Kysely work on ctx.tx, with their own transactions inside it": async () => {
    const { book, rows } = await shop();
    for (const name of ["drizzle", "kysely"]) {
      assert.equal((await book(name, name)).error, undefined);
      assert.equal((await book(name, `${name} fails`)).error, "failed");
      assert.deepEqual([await rows(name), await rows(`${name} fails`)], [1, 0]);
    }
  },

  "behind PgBouncer, each message commits once, and expired rows are deleted": async () => {
    await using cleanup = new AsyncDisposableStack();
    const database = await (await server()).database();
    const { url } = cleanup.use(await pgbouncer(database));
    const functions = { book: [""], other: [""] };
    const { book, query } = await bookings((one) => cleanup.use(one), database, functions, url);
    await times(100, (n) => book("book", `${n >> 1}`));
    await query(`INSERT INTO warren_inbox
      SELECT n, '', '', NULL, now() - interval '1 day' FROM generate_series(1, 1200) AS n`);
    await book("other", "last");
    const count = async (table) => (await query(`SELECT FROM ${table}`)).rowCount;
    await until("the sweep", async () => await count("warren_inbox") === 51);
    assert.equal(await count("bookings"), 51);
  },

  "an outage of the database spends no attempt": async () => {
    await using cleanup = new AsyncDisposableStack();
    const database = cleanup.use(await postgres());
    const { peer, host, seen, rows, receipts } = await bookings(
      (one) => cleanup.use(one),
      database,
      {
        book: ["retry: false"],
      },
    );
    const release = seen.hold("0");
    await peer.send("book", { id: "0" }, { messageId: "0" });
    await seen.saw("0");
    await database.stop();
    release();
    await times(50, (n) => peer.send("book", { id: `${n + 1}` }, { messageId: `${n + 1}` }));
    await host.logged({ event: "database_down" });
    await until("the backlog to wait in the queue", async () => await peer.depth("book") === 19);
    await database.start();
    await until("every receipt", () => receipts.length === 51);
    assert.deepEqual([await rows("0"), await peer.depth("book.dead")], [1, 0]);
  },

  "an edit that turns transaction off frees the messages that wait for the database": async () => {
    await using cleanup = new AsyncDisposableStack();
    const database = await (await server()).database();
    const missing = `${database.url}_missing`;
    const { book, host, project } = await bookings((one) => cleanup.use(one), database, {
      book: [""],
    }, missing);
    const reply = book("book", "o");
    await host.logged({ event: "database_down" });
    project.write("functions/book.js", `export default () => "plain";`);
    assert.equal((await reply).json, "plain");
  },

  "a login that may not create tables works on the table that the docs give": async () => {
    await using cleanup = new AsyncDisposableStack();
    const database = await (await server()).database();
    await database.query("CREATE ROLE shop LOGIN");
    const url = database.url.replace("warren@", "shop@");
    const { book, host, query } = await bookings((one) => cleanup.use(one), database, {
      book: [""],
    }, url);
    const reply = book("book", "n");
    await host.logged({
      event: "database_down",
      cause: /warren_inbox is missing.*permission denied/,
    });
    await query(`GRANT ALL ON bookings TO shop; ${await documentedTable()}`);
    assert.equal((await reply).error, undefined);
  },

  "a worker that comes second to make the inbox does not wait for the first's transaction":
    async () => {
      await using cleanup = new AsyncDisposableStack();
      const database = await (await server()).database();
      const { book, host, query } = await bookings((one) => cleanup.use(one), database, {
        book: [""],
      });
      const first = cleanup.adopt(new pg.Client(database.url), (client) => client.end());
      await first.connect();
      await first.query("SELECT pg_advisory_lock(hashtext('warren_inbox'))");
      const reply = book("book", "p");
      const queued = `SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event = 'advisory'`;
      await until("the worker to wait its turn", async () => (await query(queued)).rowCount);
      await first.query((await documentedTable()).replace(/GRANT.*/, ""));
      await first.query(`BEGIN; INSERT INTO warren_inbox VALUES ('open', '', '', NULL, now());
        SELECT pg_advisory_unlock_all()`);
      assert.equal((await reply).error, undefined);
      assert.deepEqual(host.find({ event: "database_down" }), []);
    },
});
