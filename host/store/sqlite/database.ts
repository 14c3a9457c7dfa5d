// One SQLite file, which hosts share. Each does a tick's operations in one transaction.

import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync, type SQLInputValue, type StatementSync } from "node:sqlite";
import { setImmediate } from "node:timers/promises";
import { sleep } from "../../async/sleep.ts";
import { migrate } from "./migrations.ts";

/** In place of a path: a database that ends when it is closed. */
export const IN_MEMORY = ":memory:";

/** How long another host may hold the file before the store counts as down, in milliseconds. */
const LOCK_TIMEOUT = 2000;
const SQLITE_BUSY = 5;

interface Operation {
  work(now: number): unknown;
  durable: boolean;
  resolve(result: never): void;
  reject(error: unknown): void;
}

export class Database {
  readonly #path: string;
  readonly #statements = new Map<string, StatementSync>();
  #database?: DatabaseSync;
  #inode = 0;
  #syncsCommits = false;
  #queue: Operation[] = [];
  #committing?: Promise<void>;

  constructor(path: string) {
    this.#path = path;
  }

  get inode(): number {
    return this.#inode;
  }

  /** An open file that was deleted or replaced keeps working, but other hosts no longer share it. */
  followPath(): void {
    if (this.#path === IN_MEMORY) return;
    if (statSync(this.#path, { throwIfNoEntry: false })?.ino !== this.#inode) this.#disconnect();
  }

  /** Looks without creating or migrating the file. */
  hasTable(name: string): boolean {
    if (!existsSync(this.#path)) return false;
    using database = new DatabaseSync(this.#path, { readOnly: true, timeout: LOCK_TIMEOUT });
    return !!database.prepare("SELECT 1 FROM sqlite_schema WHERE name = ?").get(name);
  }

  /** Runs `work` in the next transaction. With `durable`, that commit waits for the disk. */
  soon<Result>(work: (now: number) => Result, { durable = false } = {}): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ work, durable, resolve, reject });
      this.#committing ??= this.#commit();
    });
  }

  /** Gives the number of rows changed. Like `get` and `all`, it is for the `work` of `soon`. */
  run(sql: string, ...values: SQLInputValue[]): number {
    return Number(this.#statement(sql).run(...values).changes);
  }

  get<Row>(sql: string, ...values: SQLInputValue[]): Row | undefined {
    return this.#statement(sql).get(...values) as Row | undefined;
  }

  all<Row>(sql: string, ...values: SQLInputValue[]): Row[] {
    return this.#statement(sql).all(...values) as Row[];
  }

  async close(): Promise<void> {
    await this.#committing;
    this.#disconnect();
  }

  async #commit(): Promise<void> {
    await setImmediate();
    const started = performance.now();
    // Poll for the lock, since SQLite's `busy_timeout` would block the event loop.
    for (let most = Infinity; this.#queue.length > 0;) {
      const operations = this.#queue.slice(0, most);
      try {
        const results = this.#transaction(operations);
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
        if (this.#path !== IN_MEMORY) this.#disconnect();
        for (const { reject } of operations) reject(error);
      }
      this.#queue.splice(0, operations.length);
    }
    this.#committing = undefined;
  }

  #transaction(operations: Operation[]): unknown[] {
    const database = this.#database ??= this.#connect();
    const durable = operations.some(({ durable }) => durable);
    if (durable !== this.#syncsCommits) {
      // In WAL mode, NORMAL syncs only at a checkpoint, and FULL at each commit. On macOS, a sync
      // reaches the disk only with `fullfsync`.
      database.exec(
        `PRAGMA synchronous = ${durable ? "FULL" : "NORMAL"}; PRAGMA fullfsync = ${durable}`,
      );
      this.#syncsCommits = durable;
    }
    this.run("BEGIN IMMEDIATE");
    try {
      const now = Date.now();
      const results = operations.map(({ work }) => work(now));
      this.run("COMMIT");
      return results;
    } finally {
      if (database.isTransaction) database.exec("ROLLBACK");
    }
  }

  #connect(): DatabaseSync {
    const isFile = this.#path !== IN_MEMORY;
    if (isFile && !existsSync(this.#path)) {
      mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
      // The file holds functions' replies, so keep it private. SQLite's other files inherit its mode.
      writeFileSync(this.#path, "", { flag: "a", mode: 0o600 });
    }
    const database = new DatabaseSync(this.#path);
    try {
      // Random keys each change another page. A longer log writes those back less often.
      // A checkpoint moves durable commits out of the log, so it must reach the disk on macOS too.
      database.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
        PRAGMA wal_autocheckpoint = 4000; PRAGMA checkpoint_fullfsync = true`);
      this.#syncsCommits = false;
      migrate(database);
      if (isFile) this.#inode = statSync(this.#path).ino;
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
    let statement = this.#statements.get(sql);
    if (!statement) this.#statements.set(sql, statement = this.#database!.prepare(sql));
    return statement;
  }
}
