// One conformance suite for every journal.

import assert from "node:assert/strict";
import { join } from "node:path";
import * as fc from "fast-check";
import { SqliteStore } from "../../../host/store/sqlite/store.ts";
import { tempFolder } from "../../support/broker_folder.js";
import { times } from "../../support/function_source.js";
import { pgbouncer, postgres } from "../../support/postgres.js";
import { shared } from "../../support/shared.js";
import { AWKWARD_TEXTS, HOUR, open } from "../../support/stores.js";
import { until } from "../../support/wait.js";

const row = (version, more) => ({ version, state: "running", created: 1, details: "{}", ...more });
const item = (position, key = `item ${position}`, data = Uint8Array.of(position, 0, 255)) => ({
  position,
  key,
  data,
});

/** Two handles on one store, as two hosts have. */
async function twoHandles(use, setting) {
  const [store, other] = [use(await open(setting)), use(await open(setting))];
  await Promise.all([store.heartbeat("a", HOUR), other.heartbeat("b", HOUR)]);
  return { store, one: store.journal, two: other.journal };
}

const server = shared(async (use) => ({ database: use(await postgres()).database }));

const JOURNALS = {
  PostgreSQL: shared(async (use) => twoHandles(use, (await (await server()).database()).url)),
  PgBouncer: shared(async (use) =>
    twoHandles(use, use(await pgbouncer(await (await server()).database())).url)
  ),
  SQLite: shared(async (use) =>
    twoHandles(use, `sqlite:${join(use(await tempFolder()).path, "store")}`)
  ),
  "in-memory": shared(async (use) => {
    const store = new SqliteStore(":memory:");
    use({ [Symbol.asyncDispose]: () => store.close() });
    await store.heartbeat("a", HOUR);
    return { store, one: store.journal, two: store.journal };
  }),
};

for (const [database, fixture] of Object.entries(JOURNALS)) {
  const test = (name, body) =>
    Deno.test(`in the ${database} journal, ${name}`, async () => {
      await body({ ...await fixture(), scope: name });
    });

  test("any series of writes agrees with the model", async ({ one, two, scope }) => {
    const KEYS = ["a", "b", 'q"\\,{}', "NULL"];
    const anyWrite = fc.record({
      skew: fc.constantFrom(0, 0, 0, -1, 1),
      add: fc.subarray(KEYS),
      data: fc.uint8Array({ maxLength: 3 }),
      more: fc.record({
        owner: fc.constantFrom("a", "dead"),
        due: fc.constantFrom(0, 1.5, 9e12),
        expires: fc.constant(Number.MAX_SAFE_INTEGER),
        details: fc.constant(JSON.stringify(["\0\ud800é😀'\\"])),
      }, { requiredKeys: [], noNullPrototype: true }),
    });
    let runs = 0;
    const agrees = async (writes) => {
      const run = { scope, id: `${runs++}` };
      let [stored, items, position] = [undefined, [], 0];
      for (const { skew, add, data, more } of writes) {
        const next = row((stored?.version ?? 0) + 1 + skew, more);
        const added = add.filter((key) => !items.some((item) => item.key === key))
          .map((key) => item(++position, key, data));
        assert.equal(await one.write(run, next, added), skew === 0);
        if (skew === 0) [stored, items] = [next, [...items, ...added]];
        const present = KEYS.filter((key) => items.some((item) => item.key === key));
        assert.deepEqual(
          await Promise.all([two.read(run, KEYS), two.items(run, 0), two.items(run, 2)]),
          [
            stored && { row: stored, ownerIsAlive: stored.owner === "a", present },
            items,
            items.filter(({ position }) => position > 2),
          ],
        );
      }
    };
    await fc.assert(fc.asyncProperty(fc.array(anyWrite, { minLength: 3 }), agrees), {
      seed: 17,
      numRuns: 25,
    });
  });

  test("of rival writes, in any order, exactly one wins", async ({ one, two, scope }) => {
    const ids = [...Array(60).keys()].map(String);
    for (const version of [1, 2, 3]) {
      const write = (journal, name) => async (id) => {
        const added = [item(version, `${name} ${version}`)];
        return await journal.write({ scope, id }, row(version), added) ? [id] : [];
      };
      const won = await Promise.all([
        ...ids.map(write(one, "first")),
        ...ids.map(write(one, "again")),
        ...ids.toReversed().map(write(two, "second")),
      ]);
      assert.deepEqual(won.flat().sort(), ids.toSorted());
    }
    for (const id of ids) assert.equal((await one.items({ scope, id }, 0)).length, 3);
  });

  test("a bad write changes nothing, and fails no other", async ({ one, scope }) => {
    const results = await Promise.allSettled([...Array(20).keys()].map((n) => {
      const added = [item(1, "key"), item(2, n === 7 ? "key" : "other")];
      return one.write({ scope, id: `${n}` }, row(1), added);
    }));
    assert.deepEqual(results.flatMap(({ value }, n) => value ? [] : [n]), [7]);
    assert.equal(results[7].status, "rejected");
    assert.equal(await one.read({ scope, id: "7" }, []), undefined);
    assert.deepEqual(await one.count(scope), { running: 19 });
  });

  test("any text is an id or a scope of its own", async ({ one, two, scope }) => {
    for (const [created, id] of AWKWARD_TEXTS.entries()) {
      assert.ok(await one.write({ scope, id }, row(1, { created, due: created }), []));
      assert.ok(await one.write({ scope: id, id: "x" }, row(1), []));
      assert.deepEqual(await two.count(id), { running: 1 });
    }
    assert.deepEqual(await two.overdue(scope, 100, 100), AWKWARD_TEXTS);
    const listed = await two.list(scope, { limit: 100 });
    assert.deepEqual(listed.map(({ id }) => id), AWKWARD_TEXTS.toReversed());
  });

  test("one write adds 20,000 items", async ({ one, two, scope }) => {
    const run = { scope, id: "large" };
    const items = Array.from({ length: 20_000 }, (_, n) => item(n + 1));
    const keys = items.map(({ key }) => key);
    assert.ok(await one.write(run, row(1), items));
    assert.deepEqual(await two.items(run, 0), items);
    assert.deepEqual((await two.read(run, keys)).present, keys);
  });

  test("a run is overdue only while no live host owns it", async ({ store, one, scope }) => {
    await store.heartbeat("brief", HOUR);
    const runs = {
      late: { due: 20 },
      orphan: { due: 10, owner: "dead" },
      owned: { due: 5, owner: "brief" },
      early: { due: 21 },
      idle: {},
    };
    for (const [id, more] of Object.entries(runs)) {
      await one.write({ scope, id }, row(1, more), []);
    }
    assert.deepEqual(await one.overdue(scope, 20, 9), ["orphan", "late"]);
    assert.deepEqual(await one.overdue(scope, 20, 1), ["orphan"]);
    await store.heartbeat("brief", 1);
    await until("the lease's end", async () => (await one.overdue(scope, 20, 1))[0] === "owned");
    assert.equal((await one.read({ scope, id: "owned" }, [])).ownerIsAlive, false);
  });

  test("pages list each run once, newest first", async ({ one, scope }) => {
    const STATES = ["done", "failed", "waiting"];
    const runs = Array.from({ length: 30 }, (_, n) => ({
      id: `run ${10 + n}`,
      row: row(1, { state: STATES[n % 3], created: Math.floor(n / 7) }),
    })).reverse();
    await Promise.all(runs.map(({ id, row }) => one.write({ scope, id }, row, [])));
    for (const states of [undefined, ["failed"], ["waiting", "done", "done"], []]) {
      const listed = [];
      for (let after, page; (page = await one.list(scope, { states, after, limit: 4 })).length;) {
        assert.ok(page.length <= 4);
        listed.push(...page);
        after = { created: page.at(-1).row.created, id: page.at(-1).id };
      }
      assert.deepEqual(listed, runs.filter(({ row }) => states?.includes(row.state) ?? true));
    }
    assert.deepEqual(await one.count(scope), { done: 10, failed: 10, waiting: 10 });
    assert.deepEqual(await one.list("no such scope", { limit: 4 }), []);
  });

  test("expired runs go in batches, with their items", async ({ one, two, scope }) => {
    const write = (id, expires, items) => one.write({ scope, id }, row(1, { expires }), items);
    await write("large", 1, Array.from({ length: 10_000 }, (_, n) => item(n + 1)));
    await times(250, (n) => write(`${n}`, 50, [item(1)]));
    await write("kept", 51, [item(1)]);
    const batches = [];
    do batches.push(await two.removeExpired(50)); while (batches.at(-1));
    assert.deepEqual(batches, [1, 200, 50, 0]);
    assert.deepEqual(await one.count(scope), { running: 1 });
    assert.equal(await one.write({ scope, id: "3" }, row(2), []), false);
    assert.ok(await write("3", undefined, []));
    assert.deepEqual(await one.items({ scope, id: "3" }, 0), []);
    assert.deepEqual(await one.items({ scope, id: "kept" }, 0), [item(1)]);
  });
}
