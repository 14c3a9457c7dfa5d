// A batch of journal writes, in at most three statements. No run is in a batch twice.
//
// Hosts cannot deadlock. Each first inserts its new runs, then locks its others, both in the order
// of their keys. An insert may wait for either step, but a lock never waits for an insert, whose
// row it cannot see. A run's items are changed only by the host that holds its row.

import type { Item, RunRow } from "../journal.ts";
import { columnsOf, type Query } from "./database.ts";

/** `key`, `scope` and `id` are as stored. */
export interface Write extends RunRow {
  key: string;
  scope: string;
  id: string;
  add: readonly Item[];
}

const COLUMNS = [
  "key",
  "version",
  "state",
  "created",
  "owner",
  "due",
  "expires",
  "details",
] as const;
const ARRAYS = `$1::text[], $2::integer[], $3::text[], $4::float8[], $5::text[], $6::float8[],
  $7::float8[], $8::text[]`;

const INSERT = `
  INSERT INTO warren_runs (${COLUMNS}, scope, id)
  SELECT * FROM unnest(${ARRAYS}, $9::text[], $10::text[]) AS new (key) ORDER BY key COLLATE "C"
  ON CONFLICT DO NOTHING RETURNING key, number`;

const UPDATE = `
  WITH locked AS MATERIALIZED (
    SELECT new.* FROM (
      SELECT * FROM unnest(${ARRAYS}) AS new (${COLUMNS}) ORDER BY key COLLATE "C"
    ) AS new, LATERAL (
      SELECT FROM warren_runs WHERE key = new.key AND version = new.version - 1 FOR NO KEY UPDATE
    ) AS stored
  )
  UPDATE warren_runs AS run
  SET (${COLUMNS.slice(1)}) = (${COLUMNS.slice(1).map((name) => `locked.${name}`)})
  FROM locked WHERE run.key = locked.key RETURNING run.key, run.number`;

const ADD = `
  INSERT INTO warren_items (run, position, key, data)
  SELECT * FROM unnest($1::bigint[], $2::float8[], $3::text[], $4::bytea[])`;

/** Tells for each write whether its version was the next. */
export async function writeAll(query: Query, writes: Write[]): Promise<boolean[]> {
  const queryAny = <Row>(sql: string, rows: Row[], ...names: (keyof Row)[]) =>
    rows.length ? query<{ key: string; number: string }>(sql, ...columnsOf(rows, ...names)) : [];
  const firsts = writes.filter(({ version }) => version === 1);
  const others = writes.filter(({ version }) => version !== 1);
  const swapped = [
    ...await queryAny(INSERT, firsts, ...COLUMNS, "scope", "id"),
    ...await queryAny(UPDATE, others, ...COLUMNS),
  ];
  const numbers = new Map(swapped.map(({ key, number }) => [key, number]));
  const accepted = writes.filter(({ key }) => numbers.has(key));
  const added = accepted.flatMap((write) =>
    write.add.map((item) => ({ run: numbers.get(write.key), ...item }))
  );
  await queryAny(ADD, added, "run", "position", "key", "data");
  return writes.map(({ key }) => numbers.has(key));
}
