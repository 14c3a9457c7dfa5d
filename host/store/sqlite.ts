// The store of one machine. Hosts share the file; each does a tick's operations in one transaction.

import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync, type SQLInputValue, type StatementSync } from "node:sqlite";
import { setImmediate } from "node:timers/promises";
import { sleep } from "../async/sleep.ts";
import type { Bucket } from "../config/settings.ts";
import {
  type Claim,
  type Entry,
  newerSchema,
  SCHEMA_VERSION,
  type Store,
  type Taken,
} from "./store.ts";

const SCHEMA = `
  CREATE TABLE identity (id TEXT NOT NULL);
  INSERT INTO identity VALUES (lower(hex(randomblob(8))));
  CREATE TABLE hosts (name TEXT PRIMARY KEY, expires INTEGER NOT NULL);
  CREATE TABLE buckets (key TEXT PRIMARY KEY, tokens REAL, at INTEGER, expires INTEGER NOT NULL);
  CREATE TABLE entries (
    key TEXT PRIMARY KEY, digest TEXT NOT NULL, owner TEXT, saved BLOB,
    done INTEGER NOT NULL, expires INTEGER NOT NULL
  );
  CREATE INDEX entries_by_age ON entries (expires);
  PRAGMA user_version = ${SCHEMA_VERSION};
`;

/** How many old entries one transaction removes. */
const SWEEP = 1000;
/** How long another host may hold the file before the store counts as down, in milliseconds. */
const LOCK_TIMEOUT = 2000;
const SQLITE_BUSY = 5;

interface Row {
  key: string;
  digest: string;
  owner: string | null;
  saved: Uint8Array | null;
  done: number;
}

interface Operation {
  work(now: number): unknown;
  resolve(result: never): void;
  reject(error: unknown): void;
}

export class SqliteStore implements Store {
  readonly #path: string;
  readonly #statements = new Map<string, StatementSync>();
  #database?: DatabaseSync;
  #inode = 0;
  #queue: Operation[] = [];
  #committing?: Promise<void>;

  constructor(path: string) {
    this.#path = path;
  }

  heartbeat(owner: string, lease: number): Promise<string> {
    // An open file that was deleted or replaced keeps working, but other hosts no longer share it.
    if (statSync(this.#path, { throwIfNoEntry: false })?.ino !== this.#inode) this.#disconnect();
    this.#sweep().catch(() => {});
    return this.#soon((now) => {
      this.#run("REPLACE INTO hosts VALUES (?, ?)", owner, now + lease);
      this.#run("DELETE FROM hosts WHERE expires <= ?", now);
      this.#run("DELETE FROM buckets WHERE expires <= ?", now);
      // With the inode, a copy of the file is another store.
      return `sqlite-${this.#get<{ id: string }>("SELECT id FROM identity")!.id}-${this.#inode}`;
    });
  }

  claim(entry: Entry, owner: string, takeOver: boolean): Promise<Claim> {
    return this.#soon((now): Claim => {
      const { key, formerKey = null } = entry;
      // Most keys are new, and one statement claims those.
      const insert = `INSERT INTO entries SELECT ?, ?, ?, NULL, 0, ?
        WHERE NOT EXISTS (SELECT 1 FROM entries WHERE key = ?) ON CONFLICT DO NOTHING`;
      if (this.#run(insert, key, entry.digest, owner, now + entry.ttl, formerKey) === 1) {
        return { kind: "claimed", saved: undefined };
      }
      const select =
        "SELECT key, digest, owner, saved, done FROM entries WHERE key = ? AND expires > ?";
      const row = this.#get<Row>(select, key, now) ?? this.#get<Row>(select, formerKey, now);
      const saved = row?.saved ?? undefined;
      const held = row?.owner && row.owner !== owner &&
        (!takeOver ||
          this.#get("SELECT 1 FROM hosts WHERE name = ? AND expires > ?", row.owner, now));
      if (row && row.digest !== entry.digest && (held || saved)) return { kind: "conflict", saved };
      if (row?.done) return { kind: "done", saved: row.saved! };
      if (held) return { kind: "busy" };
      if (row?.key === formerKey) this.#run("DELETE FROM entries WHERE key = ?", formerKey);
      this.#run(
        "REPLACE INTO entries VALUES (?, ?, ?, ?, 0, ?)",
        entry.key,
        entry.digest,
        owner,
        row?.saved ?? null,
        now + entry.ttl,
      );
      return { kind: "claimed", saved };
    });
  }

  save(
    { key, digest, ttl }: Entry,
    owner: string,
    saved: Uint8Array,
    done: boolean,
  ): Promise<void> {
    return this.#soon((now) =>
      void this.#run(
        `INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
         SET digest = excluded.digest, owner = excluded.owner, saved = excluded.saved,
           done = excluded.done, expires = excluded.expires
         WHERE expires <= ? OR (NOT done AND (excluded.done OR owner = excluded.owner))`,
        key,
        digest,
        done ? null : owner,
        saved,
        Number(done),
        now + ttl,
        now,
      )
    );
  }

  release(key: string, owner: string, keep: boolean): Promise<void> {
    return this.#soon(() => {
      this.#run(
        "DELETE FROM entries WHERE key = ? AND owner = ? AND (saved IS NULL OR NOT ?)",
        key,
        owner,
        Number(keep),
      );
      if (keep) {
        this.#run("UPDATE entries SET owner = NULL WHERE key = ? AND owner = ?", key, owner);
      }
    });
  }

  take(key: string, { limit, per, burst }: Bucket, wanted: number): Promise<Taken> {
    return this.#soon((now) => {
      const interval = per / limit;
      const { tokens: before, at } = this.#get<{ tokens: number; at: number }>(
        "SELECT tokens, at FROM buckets WHERE key = ?",
        key,
      ) ??
        { tokens: burst, at: now };
      const available = Math.min(burst, before + Math.max(0, now - at) / interval);
      const granted = Math.min(wanted, Math.floor(available));
      const tokens = available - granted;
      const full = now + Math.ceil((burst - tokens) * interval);
      this.#run("REPLACE INTO buckets VALUES (?, ?, ?, ?)", key, tokens, now, full);
      return {
        granted,
        left: Math.floor(tokens),
        wait: Math.max(0, Math.ceil((1 - tokens) * interval)),
      };
    });
  }

  async close(): Promise<void> {
    await this.#committing;
    this.#disconnect();
  }

  async #sweep(): Promise<void> {
    const sql =
      "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries WHERE expires <= ? LIMIT ?)";
    while (await this.#soon((now) => this.#run(sql, now, SWEEP)) === SWEEP);
  }

  #soon<Result>(work: (now: number) => Result): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ work, resolve, reject });
      this.#committing ??= this.#commit();
    });
  }

  async #commit(): Promise<void> {
    await setImmediate();
    const started = performance.now();
    // Poll for the lock, since SQLite's `busy_timeout` would block the event loop.
    for (let most = Infinity; this.#queue.length > 0;) {
      const operations = this.#queue.slice(0, most);
      try {
        const results = this.#transaction((now) => operations.map(({ work }) => work(now)));
        operations.forEach(({ resolve }, index) => resolve(results[index] as never));
      } catch (error) {
        const busy = (Object(error).errcode & 0xff) === SQLITE_BUSY || /is locked/.test(`${error}`);
        if (busy && performance.now() - started < LOCK_TIMEOUT) {
          await sleep(1);
          continue;
        }
        // One operation may be at fault, so each is tried in a transaction of its own.
        if (!busy && operations.length > 1) {
          most = 1;
          continue;
        }
        this.#disconnect();
        for (const { reject } of operations) reject(error);
      }
      this.#queue.splice(0, operations.length);
    }
    this.#committing = undefined;
  }

  #transaction<Result>(work: (now: number) => Result): Result {
    const database = this.#database ??= this.#connect();
    this.#run("BEGIN IMMEDIATE");
    try {
      const result = work(Date.now());
      this.#run("COMMIT");
      return result;
    } finally {
      if (database.isTransaction) database.exec("ROLLBACK");
    }
  }

  #connect(): DatabaseSync {
    mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
    // The file holds functions' replies, so keep it private. SQLite's other files inherit its mode.
    if (!existsSync(this.#path)) writeFileSync(this.#path, "", { flag: "a", mode: 0o600 });
    const database = new DatabaseSync(this.#path);
    try {
      // Random keys each change another page. A longer log writes those back less often.
      database.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
        PRAGMA wal_autocheckpoint = 4000; BEGIN IMMEDIATE`);
      const version = database.prepare("PRAGMA user_version").get()!.user_version;
      if (version === 0) database.exec(SCHEMA);
      else if (version !== SCHEMA_VERSION) throw newerSchema(version);
      database.exec("COMMIT");
      this.#inode = statSync(this.#path).ino;
      return database;
    } catch (error) {
      database.close();
      throw error;
    }
  }

  #disconnect(): void {
    this.#statements.clear();
    this.#database?.close();
    this.#database = undefined;
  }

  #statement(sql: string): StatementSync {
    if (!this.#statements.has(sql)) this.#statements.set(sql, this.#database!.prepare(sql));
    return this.#statements.get(sql)!;
  }

  #run(sql: string, ...values: SQLInputValue[]): number {
    return Number(this.#statement(sql).run(...values).changes);
  }

  #get<Found>(sql: string, ...values: SQLInputValue[]): Found | undefined {
    return this.#statement(sql).get(...values) as Found | undefined;
  }
}
