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
import type { Database } from "./database.ts";

type Run = StoredRow & { number: number; key: string; id: string };

const OWNER_IS_ALIVE = "EXISTS (SELECT 1 FROM hosts WHERE name = runs.owner AND hosts.expires > ?)";

export class SqliteJournal implements Journal {
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  read(run: RunKey, keys: readonly string[]): Promise<Found | undefined> {
    const database = this.#database;
    return database.soon((now) => {
      const found = database.get<Run & { alive: number }>(
        `SELECT *, ${OWNER_IS_ALIVE} AS alive FROM runs WHERE key = ?`,
        now,
        storedRunKey(run),
      );
      if (!found) return undefined;
      const present = keys.filter((key) =>
        database.get("SELECT 1 FROM items WHERE run = ? AND key = ?", found.number, key)
      );
      return { row: rowOf(found), ownerIsAlive: found.alive === 1, present };
    });
  }

  items(run: RunKey, after: number): Promise<Item[]> {
    const sql = `SELECT position, key, data FROM items
      WHERE run = (SELECT number FROM runs WHERE key = ?) AND position > ? ORDER BY position`;
    return this.#database.soon(() =>
      this.#database.all<Item>(sql, storedRunKey(run), after).map((item) => ({ ...item }))
    );
  }

  write(
    run: RunKey,
    row: RunRow,
    add: readonly Item[],
  ): Promise<boolean> {
    const database = this.#database;
    return database.soon(() => {
      const number = this.#swapRow(run, row);
      if (number === undefined) return false;
      for (const { position, key, data } of add) {
        // An empty array may be bound as NULL.
        const sql = "INSERT INTO items VALUES (?, ?, ?, ifnull(?, x''))";
        database.run(sql, number, position, key, data);
      }
      return true;
    }, { durable: true });
  }

  overdue(scope: string, time: number, limit: number): Promise<string[]> {
    const sql = `SELECT id FROM runs INDEXED BY runs_by_due
      WHERE scope = ? AND due <= ? AND NOT ${OWNER_IS_ALIVE} ORDER BY due LIMIT ?`;
    return this.#database.soon((now) =>
      this.#database.all<Run>(sql, storedKey(scope), time, now, limit)
        .map(({ id }) => unescaped(id))
    );
  }

  list(scope: string, { states, after, limit }: Listing): Promise<{ id: string; row: RunRow }[]> {
    const sql = `SELECT * FROM runs INDEXED BY runs_by_state
      WHERE scope = ? AND state = ? AND (created, key) < (?, ?)
      ORDER BY created DESC, key DESC LIMIT ?`;
    const before = after ? [after.created, storedRunKey({ scope, id: after.id })] : [Infinity, ""];
    return this.#database.soon(() =>
      [...new Set(states ?? this.#states(scope))]
        .flatMap((state) => this.#database.all<Run>(sql, storedKey(scope), state, ...before, limit))
        .sort((a, b) => b.created - a.created || (a.key < b.key ? 1 : -1))
        .slice(0, limit)
        .map((run) => ({ id: unescaped(run.id), row: rowOf(run) }))
    );
  }

  count(scope: string): Promise<Record<string, number>> {
    const sql = "SELECT state, count(*) AS runs FROM runs WHERE scope = ? GROUP BY state";
    return this.#database.soon(() =>
      Object.fromEntries(
        this.#database.all<{ state: string; runs: number }>(sql, storedKey(scope))
          .map(({ state, runs }) => [state, runs]),
      )
    );
  }

  removeExpired(time: number): Promise<number> {
    const database = this.#database;
    const sql = `SELECT number FROM runs INDEXED BY runs_by_expiry
      WHERE expires <= ? ORDER BY expires LIMIT ?`;
    return database.soon(() => {
      let [runs, items] = [0, 0];
      for (const { number } of database.all<Run>(sql, time, REMOVED_RUNS)) {
        runs += database.run("DELETE FROM runs WHERE number = ?", number);
        items += database.run("DELETE FROM items WHERE run = ?", number);
        if (items >= REMOVED_ITEMS) break;
      }
      return runs;
    });
  }

  /** Gives the run's number, unless the stored version is not the one before. */
  #swapRow(run: RunKey, row: RunRow): number | undefined {
    const { version, state, created, owner = null, due = null, expires = null, details } = row;
    const values = [version, state, created, owner, due, expires, details, storedRunKey(run)];
    const columns = "version, state, created, owner, due, expires, details";
    const insert = `INSERT INTO runs (${columns}, key, scope, id)
      VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING number`;
    const update = `UPDATE runs SET (${columns}) = (?, ?, ?, ?, ?, ?, ?)
      WHERE key = ? AND version = ? RETURNING number`;
    // `all` runs a statement to its end, so that no write is left open at the commit.
    const [written] = version === 1
      ? this.#database.all<Run>(insert, ...values, storedKey(run.scope), escaped(run.id))
      : this.#database.all<Run>(update, ...values, version - 1);
    return written?.number;
  }

  /** Steps through the index from state to state. DISTINCT would read all of it. */
  *#states(scope: string): Generator<string> {
    const sql = "SELECT state FROM runs WHERE scope = ? AND state > ? ORDER BY state LIMIT 1";
    const next = (state: string) => this.#database.get<Run>(sql, storedKey(scope), state)?.state;
    for (let state = next(""); state !== undefined; state = next(state)) yield state;
  }
}
