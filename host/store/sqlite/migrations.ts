import type { DatabaseSync } from "node:sqlite";
import { newerSchema } from "../store.ts";

// The first is number 1. Never change one: add another.
//
// A Warren that knows only the first refuses any `user_version` but 1. So that it can still share
// the file, later numbers go in the table `migrations`. A migration that such a Warren cannot work
// with must set `user_version` to its own number.
const MIGRATIONS = [
  `CREATE TABLE identity (id TEXT NOT NULL);
  INSERT INTO identity VALUES (lower(hex(randomblob(8))));
  CREATE TABLE hosts (name TEXT PRIMARY KEY, expires INTEGER NOT NULL);
  CREATE TABLE buckets (key TEXT PRIMARY KEY, tokens REAL, at INTEGER, expires INTEGER NOT NULL);
  CREATE TABLE entries (
    key TEXT PRIMARY KEY, digest TEXT NOT NULL, owner TEXT, saved BLOB,
    done INTEGER NOT NULL, expires INTEGER NOT NULL
  );
  CREATE INDEX entries_by_age ON entries (expires);
  PRAGMA user_version = 1;`,

  `CREATE TABLE runs (
    number INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, scope TEXT NOT NULL, id TEXT NOT NULL,
    version INTEGER NOT NULL, state TEXT NOT NULL, created INTEGER NOT NULL,
    owner TEXT, due INTEGER, expires INTEGER, details TEXT NOT NULL
  );
  CREATE INDEX runs_by_state ON runs (scope, state, created, key);
  CREATE INDEX runs_by_due ON runs (scope, due) WHERE due IS NOT NULL;
  CREATE INDEX runs_by_expiry ON runs (expires) WHERE expires IS NOT NULL;
  CREATE TABLE items (
    run INTEGER NOT NULL, position INTEGER NOT NULL, key TEXT NOT NULL, data BLOB NOT NULL,
    UNIQUE (run, position), UNIQUE (run, key)
  );`,
];

/** Brings a file up to date. The write lock makes hosts that start together take turns. */
export function migrate(database: DatabaseSync): void {
  database.exec(
    "BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY)",
  );
  const { version } = database.prepare(`SELECT max(
    (SELECT user_version FROM pragma_user_version), (SELECT ifnull(max(number), 0) FROM migrations)
  ) AS version`).get() as { version: number };
  if (version > MIGRATIONS.length) throw newerSchema(version, MIGRATIONS.length);
  for (let number = version + 1; number <= MIGRATIONS.length; number++) {
    database.exec(`${MIGRATIONS[number - 1]} INSERT INTO migrations VALUES (${number})`);
  }
  database.exec("COMMIT");
}
