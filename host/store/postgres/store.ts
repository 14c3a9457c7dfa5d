// The store of several machines: one PostgreSQL database, whose clock is the only one that counts.

import type { Bucket } from "../../config/settings.ts";
import type { Journal } from "../journal.ts";
import { SWEEP } from "../rules.ts";
import type { Claim, Entry, Store, Taken } from "../store.ts";
import { storedKey } from "../stored_text.ts";
import { Batcher } from "./batcher.ts";
import { type Take, takeAll } from "./buckets.ts";
import { Database, NOW, type Query } from "./database.ts";
import { Entries } from "./entries.ts";
import { PostgresJournal } from "./journal.ts";
import { isUpToDate, migrate } from "./migrations.ts";

// With the database's oid, a copy of it on the same server is another store.
const IDENTITY = `
  SELECT 'postgres-' || id || '-' || oid AS id FROM warren_identity, pg_database
  WHERE datname = current_database()`;

const RENEW = `
  WITH renewed AS (
    INSERT INTO warren_hosts VALUES ($1, ${NOW} + $2)
    ON CONFLICT (name) DO UPDATE SET expires = excluded.expires
  ) ${IDENTITY}`;

/** Skips what is locked, so that it neither waits for work nor deadlocks with it. */
const sweepOf = (table: string, key: string): string => `
  DELETE FROM ${table} WHERE ${key} = ANY (ARRAY(
    SELECT ${key} FROM ${table} WHERE expires <= (SELECT ${NOW})
    ORDER BY expires LIMIT ${SWEEP} FOR UPDATE SKIP LOCKED
  )) RETURNING 1`;

const SWEEPS = [
  sweepOf("warren_hosts", "name"),
  sweepOf("warren_buckets", "key"),
  sweepOf("warren_entries", "key"),
];

export class PostgresStore implements Store {
  readonly journal: Journal;
  readonly #database: Database;
  readonly #entries: Entries;
  readonly #takes: Batcher<Take, Taken>;
  #sweeping?: Promise<void>;

  /** The first heartbeat makes the tables, so it must come before any other operation. */
  constructor(url: string) {
    const database = this.#database = new Database(url);
    this.journal = new PostgresJournal(database);
    this.#entries = new Entries(database);
    // Hosts take turns on a bucket's row, so none waits for the disk while it has the lock.
    this.#takes = new Batcher((takes) =>
      database.transaction("unsynced", (query) => takeAll(query, takes))
    );
  }

  async heartbeat(owner: string, lease: number): Promise<string> {
    const renew = async (query: Query): Promise<string | undefined> => {
      if (!await isUpToDate(query)) return undefined;
      return (await query<{ id: string }>(RENEW, owner, lease))[0].id;
    };
    try {
      let id: string | undefined;
      while (!(id = await this.#database.urgently(renew))) {
        await this.#database.transaction("durable", migrate);
      }
      // What a failed sweep leaves is for the next.
      this.#sweeping ??= this.#sweep().catch(() => {}).finally(() => this.#sweeping = undefined);
      return id;
    } catch (error) {
      this.#database.disconnect();
      throw error;
    }
  }

  identify(): Promise<string | undefined> {
    return this.#database.transaction(
      "unsynced",
      async (query) =>
        await isUpToDate(query) ? (await query<{ id: string }>(IDENTITY))[0].id : undefined,
    );
  }

  claim(entry: Entry, owner: string, takeOver: boolean): Promise<Claim> {
    return this.#entries.claim(entry, owner, takeOver);
  }

  save(entry: Entry, owner: string, saved: Uint8Array, done: boolean): Promise<void> {
    return this.#entries.save(entry, owner, saved, done);
  }

  release(key: string, owner: string, keep: boolean): Promise<void> {
    return this.#entries.release(key, owner, keep);
  }

  take(key: string, bucket: Bucket, wanted: number): Promise<Taken> {
    return this.#takes.add({ key: storedKey(key), bucket, wanted });
  }

  async close(): Promise<void> {
    await this.#database.close();
    await this.#sweeping;
  }

  async #sweep(): Promise<void> {
    const removeSome = async (query: Query): Promise<boolean> => {
      let more = false;
      for (const sql of SWEEPS) if ((await query(sql)).length === SWEEP) more = true;
      return more;
    };
    while (await this.#database.transaction("unsynced", removeSome));
  }
}
