import type { Found, Item, Journal, Listing, RunKey, RunRow } from "../journal.ts";
import { REMOVED_ITEMS, REMOVED_RUNS } from "../rules.ts";
import {
  escaped,
  rowOf,
  storedKey,
  type StoredRow,
  storedRunKey,
  unescaped,
} from "../stored_text.ts";
import { Batcher } from "./batcher.ts";
import { columnsOf, type Database, NOW } from "./database.ts";
import { type Write, writeAll } from "./journal_writes.ts";

interface Read {
  key: string;
  keys: readonly string[];
}

interface ItemsRead {
  key: string;
  after: number;
}

const ROW = "version, state, created, owner, due, expires, details";

const OWNER_IS_ALIVE = `coalesce(
  (SELECT expires FROM warren_hosts WHERE name = run.owner) > (SELECT ${NOW}), false
)`;

// In these two, LIMIT and ORDER BY keep each subquery a search in an index, rather than a join.
const READ = `
  SELECT index::integer - 1 AS index, ${ROW}, ${OWNER_IS_ALIVE} AS alive, ARRAY(
    SELECT (SELECT key FROM warren_items WHERE run = run.number AND key = asked)
    FROM json_array_elements_text(wanted.keys::json) AS asked
  ) AS present
  FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS wanted (key, keys, index),
    LATERAL (SELECT * FROM warren_runs WHERE key = wanted.key LIMIT 1) AS run`;

const ITEMS = `
  SELECT index::integer - 1 AS index, item.*
  FROM unnest($1::text[], $2::float8[]) WITH ORDINALITY AS wanted (key, after, index), LATERAL (
    SELECT position, key, data FROM warren_items
    WHERE run = (SELECT number FROM warren_runs WHERE key = wanted.key) AND position > after
    ORDER BY position
  ) AS item ORDER BY position`;

const OVERDUE = `
  SELECT id FROM warren_runs AS run WHERE scope = $1 AND due <= $2 AND NOT ${OWNER_IS_ALIVE}
  ORDER BY due LIMIT $3`;

// `known` steps through the index from state to state. DISTINCT would read all of it.
const LIST = `
  WITH RECURSIVE known (state) AS (
    SELECT min(state) FROM warren_runs WHERE scope = $1
    UNION ALL
    SELECT (SELECT min(state) FROM warren_runs WHERE scope = $1 AND state > known.state)
    FROM known WHERE state IS NOT NULL
  )
  SELECT run.* FROM known, LATERAL (
    SELECT key, id, ${ROW} FROM warren_runs
    WHERE scope = $1 AND state = known.state AND (created, key) < ($3, $4)
    ORDER BY created DESC, key DESC LIMIT $5
  ) AS run
  WHERE $2::text[] IS NULL OR known.state = ANY ($2) ORDER BY created DESC, key DESC LIMIT $5`;

const COUNT = "SELECT state, count(*)::float8 AS runs FROM warren_runs WHERE scope = $1 GROUP BY 1";

const REMOVE_RUNS = `
  WITH expired AS MATERIALIZED (
    SELECT key, number, expires FROM warren_runs WHERE expires <= $1
    ORDER BY expires LIMIT ${REMOVED_RUNS} FOR UPDATE SKIP LOCKED
  ), sized AS (
    SELECT key, sum((
      SELECT count(*) FROM warren_items WHERE run = number AND position IS NOT NULL
    )) OVER (ORDER BY expires ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS items_before
    FROM expired
  )
  DELETE FROM warren_runs
  WHERE key = ANY (ARRAY(SELECT key FROM sized WHERE coalesce(items_before, 0) < ${REMOVED_ITEMS}))
  RETURNING number`;

const REMOVE_ITEMS = "DELETE FROM warren_items WHERE run = ANY ($1) AND position IS NOT NULL";

export class PostgresJournal implements Journal {
  readonly #database: Database;
  readonly #reads = new Batcher((reads: Read[]) => this.#readAll(reads));
  readonly #itemsReads = new Batcher((reads: ItemsRead[]) => this.#itemsOfAll(reads));
  readonly #writes = new Batcher((writes: Write[]) =>
    this.#database.transaction("durable", (query) => writeAll(query, writes))
  );

  constructor(database: Database) {
    this.#database = database;
  }

  read(run: RunKey, keys: readonly string[]): Promise<Found | undefined> {
    return this.#reads.add({ key: storedRunKey(run), keys }, { bytes: keys.length * 100 });
  }

  items(run: RunKey, after: number): Promise<Item[]> {
    return this.#itemsReads.add({ key: storedRunKey(run), after });
  }

  write(
    run: RunKey,
    row: RunRow,
    add: readonly Item[],
  ): Promise<boolean> {
    const key = storedRunKey(run);
    const bytes = add.reduce((sum, { data }) => sum + data.length + 100, row.details.length);
    return this.#writes.add(
      { ...row, key, scope: storedKey(run.scope), id: escaped(run.id), add },
      { bytes, exclusive: key },
    );
  }

  async overdue(scope: string, time: number, limit: number): Promise<string[]> {
    const runs = await this.#database.read<{ id: string }>(OVERDUE, storedKey(scope), time, limit);
    return runs.map(({ id }) => unescaped(id));
  }

  async list(scope: string, listing: Listing): Promise<{ id: string; row: RunRow }[]> {
    const { states, after, limit } = listing;
    const before = after ? [after.created, storedRunKey({ scope, id: after.id })] : [Infinity, ""];
    const values = [storedKey(scope), states, ...before, limit];
    const runs = await this.#database.read<StoredRow & { id: string }>(LIST, ...values);
    return runs.map((run) => ({ id: unescaped(run.id), row: rowOf(run) }));
  }

  async count(scope: string): Promise<Record<string, number>> {
    const counts = await this.#database.read<{ state: string; runs: number }>(
      COUNT,
      storedKey(scope),
    );
    return Object.fromEntries(counts.map(({ state, runs }) => [state, runs]));
  }

  removeExpired(time: number): Promise<number> {
    return this.#database.transaction("unsynced", async (query) => {
      const removed = await query<{ number: string }>(REMOVE_RUNS, time);
      if (removed.length > 0) await query(REMOVE_ITEMS, ...columnsOf(removed, "number"));
      return removed.length;
    });
  }

  async #readAll(reads: Read[]): Promise<(Found | undefined)[]> {
    type Row = StoredRow & { index: number; alive: boolean; present: (string | null)[] };
    const keys = reads.map(({ keys }) => JSON.stringify(keys));
    const results: (Found | undefined)[] = [];
    for (const run of await this.#database.read<Row>(READ, ...columnsOf(reads, "key"), keys)) {
      const present = run.present.filter((key) => key !== null);
      results[run.index] = { row: rowOf(run), ownerIsAlive: run.alive, present };
    }
    return results;
  }

  async #itemsOfAll(reads: ItemsRead[]): Promise<Item[][]> {
    const results = reads.map((): Item[] => []);
    const values = columnsOf(reads, "key", "after");
    for (const item of await this.#database.read<Item & { index: number }>(ITEMS, ...values)) {
      // A small Buffer shares its memory with others, which must not travel with it to a worker.
      const { position, key, data } = item;
      results[item.index].push({ position, key, data: new Uint8Array(data) });
    }
    return results;
  }
}
