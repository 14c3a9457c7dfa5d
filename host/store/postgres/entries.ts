// Idempotency entries. A batch locks its rows in the order of their keys, so that hosts cannot
// deadlock, and then changes them in memory. A row that has expired is the same as a missing one.

import { decideClaim, type EntryRow } from "../rules.ts";
import type { Claim, Entry } from "../store.ts";
import { escaped, storedKey } from "../stored_text.ts";
import { Batcher } from "./batcher.ts";
import { columnsOf, type Database, NOW, type Query } from "./database.ts";

interface Row extends EntryRow {
  expires: number;
  ownerIsAlive: boolean;
}

/** The entries that exist, by key. To change one, replace it. */
type Rows = Map<string, Row>;

interface Operation {
  key: string;
  formerKey?: string;
  apply(rows: Rows, now: number): unknown;
}

// A missing row cannot be locked, so an expired one is inserted in its place.
const LOCK = `
  INSERT INTO warren_entries AS entry (key, expires)
  SELECT key, 0 FROM (
    SELECT unnest($1::text[]) AS key UNION SELECT key FROM warren_entries WHERE key = ANY ($2)
  ) AS wanted ORDER BY key COLLATE "C"
  ON CONFLICT (key) DO UPDATE SET expires = entry.expires
  RETURNING *, ${NOW} AS now, EXISTS (
    SELECT FROM warren_hosts WHERE name = entry.owner AND warren_hosts.expires > ${NOW}
  ) AS "ownerIsAlive"`;

const WRITE = `
  INSERT INTO warren_entries (key, digest, owner, saved, done, expires)
  SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::bytea[], $5::bool[], $6::float8[])
  ON CONFLICT (key) DO UPDATE SET (digest, owner, saved, done, expires) =
    (excluded.digest, excluded.owner, excluded.saved, excluded.done, excluded.expires)`;

const REMOVED = { digest: null, owner: null, saved: null, done: null, expires: 0 };

export class Entries {
  readonly #batcher: Batcher<Operation, unknown>;

  constructor(database: Database) {
    this.#batcher = new Batcher((operations) =>
      database.transaction("durable", (query) => applyAll(query, operations))
    );
  }

  claim(entry: Entry, owner: string, takeOver: boolean): Promise<Claim> {
    const [key, digest] = [storedKey(entry.key), escaped(entry.digest)];
    const formerKey = entry.formerKey && storedKey(entry.formerKey);
    const apply = (rows: Rows, now: number): Claim => {
      const foundAt = formerKey && !rows.has(key) ? formerKey : key;
      const row = rows.get(foundAt);
      const held = row?.owner && row.owner !== owner && (!takeOver || row.ownerIsAlive);
      const claim = decideClaim(row, digest, Boolean(held));
      if (claim.kind !== "claimed") return claim;
      const [saved, expires] = [claim.saved ?? null, now + entry.ttl];
      rows.delete(foundAt);
      rows.set(key, { digest, owner, saved, done: false, expires, ownerIsAlive: true });
      return claim;
    };
    return this.#batcher.add({ key, formerKey, apply }) as Promise<Claim>;
  }

  async save(entry: Entry, owner: string, saved: Uint8Array, done: boolean): Promise<void> {
    const key = storedKey(entry.key);
    const apply = (rows: Rows, now: number): void => {
      const row = rows.get(key);
      if (row && (row.done || (!done && row.owner !== owner))) return;
      rows.set(key, {
        digest: escaped(entry.digest),
        owner: done ? null : owner,
        saved,
        done,
        expires: now + entry.ttl,
        ownerIsAlive: true,
      });
    };
    await this.#batcher.add({ key, apply }, { bytes: saved.length });
  }

  async release(entryKey: string, owner: string, keep: boolean): Promise<void> {
    const key = storedKey(entryKey);
    const apply = (rows: Rows): void => {
      const row = rows.get(key);
      if (row?.owner !== owner) return;
      if (keep && row.saved) rows.set(key, { ...row, owner: null });
      else rows.delete(key);
    };
    await this.#batcher.add({ key, apply });
  }
}

async function applyAll(query: Query, operations: Operation[]): Promise<unknown[]> {
  const locked = await query<Row & { key: string; now: number }>(
    LOCK,
    ...columnsOf(operations, "key", "formerKey"),
  );
  const now = Math.max(...locked.map(({ now }) => now));
  const before: Rows = new Map(
    locked.filter(({ expires }) => expires > now).map((row) => [row.key, row]),
  );
  const rows = new Map(before);
  const results = operations.map(({ apply }) => apply(rows, now));
  const changed = locked.filter(({ key }) => rows.get(key) !== before.get(key))
    .map(({ key }) => ({ ...rows.get(key) ?? REMOVED, key }));
  if (changed.length > 0) {
    await query(WRITE, ...columnsOf(changed, "key", "digest", "owner", "saved", "done", "expires"));
  }
  return results;
}
