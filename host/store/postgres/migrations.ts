import { messageOf } from "../../api/errors.ts";
import { newerSchema } from "../store.ts";
import { type Query, sqlStateOf } from "./database.ts";

// The first is number 1. Never change one: add another. Times are milliseconds since 1970, and a
// float8 holds exactly what a JavaScript number does.
const MIGRATIONS = [
  `CREATE TABLE warren_migrations (number integer PRIMARY KEY);
  CREATE TABLE warren_identity (id text PRIMARY KEY);
  INSERT INTO warren_identity VALUES (left(md5(gen_random_uuid()::text), 16));
  CREATE TABLE warren_hosts (name text COLLATE "C" PRIMARY KEY, expires float8 NOT NULL);
  CREATE TABLE warren_buckets (
    key text COLLATE "C" PRIMARY KEY, tokens float8, at float8, expires float8 NOT NULL
  );
  CREATE TABLE warren_entries (
    key text COLLATE "C" PRIMARY KEY, digest text, owner text COLLATE "C", saved bytea,
    done boolean, expires float8 NOT NULL
  );
  CREATE INDEX warren_entries_by_expiry ON warren_entries (expires);`,

  // The last index is partial so that a search by key can never choose it, and read a whole run.
  `CREATE TABLE warren_runs (
    key text COLLATE "C" PRIMARY KEY, number bigint GENERATED ALWAYS AS IDENTITY,
    scope text COLLATE "C" NOT NULL, id text NOT NULL, version integer NOT NULL,
    state text COLLATE "C" NOT NULL, created float8 NOT NULL, owner text COLLATE "C",
    due float8, expires float8, details text NOT NULL
  );
  CREATE INDEX warren_runs_by_state ON warren_runs (scope, state, created, key);
  CREATE INDEX warren_runs_by_due ON warren_runs (scope, due) WHERE due IS NOT NULL;
  CREATE INDEX warren_runs_by_expiry ON warren_runs (expires) WHERE expires IS NOT NULL;
  CREATE TABLE warren_items (
    run bigint, position float8, key text COLLATE "C", data bytea NOT NULL, PRIMARY KEY (key, run)
  );
  CREATE UNIQUE INDEX warren_items_in_order ON warren_items (run, position)
    WHERE position IS NOT NULL;`,
];

/** The advisory lock that makes hosts take turns: "warren" in ASCII. */
const LOCK = 0x77617272656e;
const NO_PRIVILEGE = "42501";

/** Throws if a newer Warren has migrated the database. */
export async function isUpToDate(query: Query): Promise<boolean> {
  return await versionOf(query) === MIGRATIONS.length;
}

/** Runs within a transaction, so a migration that is cut short leaves nothing. */
export async function migrate(query: Query): Promise<void> {
  await query("SELECT pg_advisory_xact_lock($1)", LOCK);
  try {
    for (let number = await versionOf(query) + 1; number <= MIGRATIONS.length; number++) {
      await query(MIGRATIONS[number - 1]);
      await query("INSERT INTO warren_migrations VALUES ($1)", number);
    }
  } catch (error) {
    if (sqlStateOf(error) !== NO_PRIVILEGE) throw error;
    throw new Error(
      `its tables are missing or out of date, and this login may not create them ` +
        `(${messageOf(error)}). Start one host with a login that may`,
    );
  }
}

async function versionOf(query: Query): Promise<number> {
  // `to_regclass` may answer from a cache that predates another host's migration.
  const tables = await query(
    `SELECT FROM pg_class JOIN pg_namespace ON relnamespace = pg_namespace.oid
    WHERE relname = 'warren_migrations' AND nspname = ANY (current_schemas(false))`,
  );
  if (tables.length === 0) return 0;
  const [{ version }] = await query<{ version: number }>(
    "SELECT max(number) AS version FROM warren_migrations",
  );
  if (version > MIGRATIONS.length) throw newerSchema(version, MIGRATIONS.length);
  return version;
}
