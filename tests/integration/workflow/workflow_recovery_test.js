import assert from "node:assert/strict";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { postgres } from "../../support/postgres.js";
import { redis } from "../../support/redis.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";
import { runsOf } from "../../support/workflows.js";

const CONFIG = "{ workflow: true }";
const stepsOf = (...names) =>
  `async ({ id }, ctx) => {
    for (const name of ${JSON.stringify(names)}) {
      if (name === "wait") await ctx.waitFor("go");
      else await ctx.step(name, (step) => report(name, step), { undo: (_, step) => report("undo " + name, step) });
    }
    return "finished";
  }`;
const counts = (seen, ...names) => names.map((name) => seen.of(name).length);

const transactions = shared(async (use) => {
  const [seen, database] = [use(witness()), use(await postgres())];
  for (const table of ["charges", "bookings", "edits"]) {
    await database.query(`CREATE TABLE ${table} (id text)`);
  }
  // A row in `edits` stands for an edit, since a pass whose worker dies is run again with its old code.
  const booking = `async ({ id }, ctx) => {
    if ((await pool.query("TABLE edits")).rowCount) await ctx.sleep("cool off", "1d");
    await ctx.step("book", async (step) => {
      await step.tx.query("INSERT INTO bookings VALUES ($1)", [id]);
      await report("book " + id, step);
      // The worker dies between the COMMIT and the record of the result.
      pool.once("release", () => Deno.exit(1));
      return "seat of " + id;
    }, { transaction: pool, undo: (result, step) => report("unbook " + id, step, { result }) });
  }`;
  const fixture = use(
    await scene({
      ...checkoutImports(),
      "functions/booking.js": `import pg from "pg";
        const pool = new pg.Pool({ connectionString: "${database.url}" });
        ${seen.source(CONFIG, booking)}`,
      "functions/flow.js": `import pg from "pg";
        const pool = new pg.Pool({ connectionString: "${database.url}" });
        export const config = { workflow: true, retry: false };
        export default ({ id }, ctx) => ctx.step("charge", async ({ tx }) => {
          await tx.query("INSERT INTO charges VALUES ($1)", [id]);
          if (id === "dies") pool.once("release", () => Deno.exit(1));
          if (id === "hangs") await tx.query("SELECT pg_sleep(60)");
          if (id === "slow") {
            // The answer to its COMMIT never comes.
            const client = clients.at(-1);
            client.query = (text) => pg.Client.prototype.query.call(client, text).then(() => new Promise(() => {}));
          }
          return "charged";
        }, { transaction: pool, timeout: 1000 });
        const clients = [];
        pool.on("acquire", (client) => clients.push(client));`,
    }),
  );
  return { ...fixture, seen, database, runs: use(await runsOf(fixture)) };
});

concurrentTests({
  "another host goes on with a killed host's run, on PostgreSQL": async () => {
    await using seen = witness();
    await using database = await postgres();
    const options = { env: { WARREN_STORE: database.url } };
    await using fixture = await scene({
      "functions/flow.js": seen.source(CONFIG, stepsOf("one", "two", "three")),
    }, options);
    await using runs = await runsOf(fixture, database.url);
    seen.hold("two");
    const reply = runs.start("flow", "a");
    await seen.saw("two");
    await fixture.startHost(options);
    const release = seen.hold("three");
    await fixture.host.kill();
    await seen.saw("three");
    // The step ends while the store is down, and is recorded when it is back.
    await database.stop();
    release();
    await database.start();
    assert.equal((await reply).json, "finished");
    assert.deepEqual(counts(seen, "one", "two", "three"), [1, 2, 1]);
    assert.equal(seen.of("two")[1].attempt, 1);
  },

  "a stopping host finishes the step that is running, and starts no other": async () => {
    await using seen = witness();
    await using fixture = await scene({
      "functions/flow.js": seen.source(CONFIG, stepsOf("one", "two")),
    });
    await using runs = await runsOf(fixture);
    const release = seen.hold("one");
    const reply = runs.start("flow", "a");
    await seen.saw("one");
    const exit = fixture.host.stop();
    await fixture.host.logged({ event: "stopping" });
    release();
    assert.equal((await exit).code, 0);
    assert.deepEqual(counts(seen, "one", "two"), [1, 0]);
    await fixture.startHost();
    assert.equal((await reply).json, "finished");
    assert.deepEqual(counts(seen, "one", "two"), [1, 1]);
  },

  "a run whose wake was purged is woken": async () => {
    await using seen = witness();
    const handler = `async (_, ctx) => {
      await ctx.step("one", (step) => report("one", step));
      return ctx.sleep("nap", 1000).then(() => "woke");
    }`;
    await using fixture = await scene({ "functions/flow.js": seen.source(CONFIG, handler) });
    await using runs = await runsOf(fixture);
    const { peer } = fixture;
    const release = seen.hold("one");
    const reply = runs.start("flow", "a");
    await seen.saw("one");
    assert.equal((await fixture.warren("pause", "flow")).code, 0);
    release();
    await until("the wake", async () => await peer.depth("flow") === 1);
    await peer.channel.purgeQueue("flow");
    await fixture.warren("resume", "flow");
    assert.equal((await reply).json, "woke");
    await fixture.host.logged({ event: "overdue", count: 1 });
  },

  "a waiting run goes on with the newest code, and an undo that is gone is shown": async () => {
    await using seen = witness();
    await using fixture = await scene({
      "functions/flow.js": seen.source(CONFIG, stepsOf("old", "kept", "wait")),
    });
    await using runs = await runsOf(fixture);
    const replies = [runs.start("flow", "a"), runs.start("flow", "b")];
    for (const id of ["a", "b"]) await runs.reaches("flow", id, "waiting");
    fixture.project.write("functions/flow.js", seen.source(CONFIG, stepsOf("kept", "wait", "new")));
    await fixture.host.logged({ event: "reloaded" });
    await runs.notify("flow", "a", "go");
    assert.equal((await replies[0]).json, "finished");
    await runs.control("flow", "b", "cancel");
    assert.equal((await replies[1]).error, "cancelled");
    assert.deepEqual(counts(seen, "old", "kept", "new", "undo kept", "undo old"), [2, 2, 1, 1, 0]);
    assert.equal((await runs.reaches("flow", "b", "cancelled")).failedUndos, 1);
  },

  "what a step has published waits for its queue, and is sent once": async () => {
    await using fixture = await scene({
      "functions/flow.js": `export const config = ${CONFIG};
        export default (_, ctx) => ctx.step("tell", ({ publish }) => publish("later", "news"));`,
    });
    await using runs = await runsOf(fixture);
    assert.equal((await runs.start("flow", "a")).error, undefined);
    await fixture.host.logged({ event: "run_unsent", cause: /"later" does not exist/ });
    const arrived = await fixture.peer.collect("later");
    await until("it to be sent", async () => (await runs.read("flow", "a")).expires);
    await until("it to arrive", () => arrived.length > 0);
    assert.deepEqual(arrived.map(({ text }) => text), ["news"]);
  },

  "a step whose transaction has committed succeeds, though its last attempt dies or times out":
    async () => {
      const { database, host, runs } = await transactions();
      assert.equal((await runs.start("flow", "dies")).json, "charged");
      await host.logged({ message: /A worker ended/, function: "flow" });
      assert.equal((await runs.start("flow", "slow")).json, "charged");
      assert.equal((await runs.start("flow", "hangs")).error, "timeout");
      const { rows } = await database.query("TABLE charges ORDER BY id");
      assert.deepEqual(rows, [{ id: "dies" }, { id: "slow" }]);
    },

  "a step in doubt behind an added sleep is undone only if its transaction had committed":
    async () => {
      const { database, runs, seen } = await transactions();
      const ids = ["committed", "uncommitted"];
      const [commit, crash] = ids.map((id) => seen.hold(`book ${id}`));
      const replies = ids.map((id) => runs.start("booking", id));
      for (const id of ids) await seen.saw(`book ${id}`);
      await database.query("INSERT INTO edits DEFAULT VALUES");
      for (const id of ids) await runs.control("booking", id, "cancel");
      commit();
      await replies[0];
      // The other run has lost its worker already, unless it had one of its own.
      crash("crash");
      await replies[1];
      for (const id of ids) {
        assert.equal((await runs.reaches("booking", id, "cancelled")).failedUndos, undefined);
      }
      assert.deepEqual(counts(seen, "book committed", "book uncommitted"), [1, 1]);
      assert.deepEqual(seen.of(/^unbook/).map(({ result }) => result), ["seat of committed"]);
      assert.deepEqual((await database.query("TABLE bookings")).rows, [{ id: "committed" }]);
    },

  "a function that is no longer a workflow takes none of its runs' messages for input":
    async () => {
      await using seen = witness();
      const source = seen.source(CONFIG, stepsOf("one", "wait"));
      await using fixture = await scene({ "functions/flow.js": source });
      await using runs = await runsOf(fixture);
      const { project, host, peer, warren } = fixture;
      const reply = runs.start("flow", "a");
      await runs.reaches("flow", "a", "waiting");
      project.write(
        "functions/flow.js",
        seen.source("{ batch: { size: 2 } }", `(_, ctx) => report("plain", ctx)`),
      );
      await host.logged({ event: "reloaded" });
      await runs.control("flow", "a", "wake");
      await runs.notify("flow", "a", "go");
      await until("the dead letter", async () => await peer.depth("flow.dead") === 1);
      assert.deepEqual(counts(seen, "plain"), [0]);
      project.write("functions/flow.js", source);
      await until("the second edit", () => host.find({ event: "reloaded" }).length === 2);
      assert.equal((await warren("dead", "replay", "flow", "--all")).code, 0);
      assert.equal((await reply).json, "finished");
    },

  "on Redis a workflow is refused at load": async () => {
    await using store = await redis();
    await using fixture = await scene({
      "functions/flow.js": `export const config = ${CONFIG}; export default () => {};`,
    }, { env: { WARREN_STORE: store.url } });
    await fixture.host.logged({ event: "load_failed", cause: /needs SQLite or PostgreSQL.*evict/ });
  },
});
