// The store of one machine.

import type { Bucket } from "../../config/settings.ts";
import type { Journal } from "../journal.ts";
import { type BucketRow, decideClaim, type EntryRow, SWEEP, takeTokens } from "../rules.ts";
import type { Claim, Entry, Store, Taken } from "../store.ts";
import { Database } from "./database.ts";
import { SqliteJournal } from "./journal.ts";

type Row = EntryRow & { key: string };

export class SqliteStore implements Store {
  readonly journal: Journal;
  readonly #database: Database;

  /** `path` may be ":memory:". */
  constructor(path: string) {
    this.#database = new Database(path);
    this.journal = new SqliteJournal(this.#database);
  }

  heartbeat(owner: string, lease: number): Promise<string> {
    this.#database.followPath();
    this.#sweep().catch(() => {});
    return this.#database.soon((now) => {
      this.#database.run("REPLACE INTO hosts VALUES (?, ?)", owner, now + lease);
      this.#database.run("DELETE FROM hosts WHERE expires <= ?", now);
      this.#database.run("DELETE FROM buckets WHERE expires <= ?", now);
      return this.#id();
    });
  }

  async identify(): Promise<string | undefined> {
    return this.#database.hasTable("runs")
      ? await this.#database.soon(() => this.#id())
      : undefined;
  }

  claim(entry: Entry, owner: string, takeOver: boolean): Promise<Claim> {
    return this.#database.soon((now): Claim => {
      const { key, formerKey = null } = entry;
      // Most keys are new. As one statement, these two would make SQLite build a temporary table.
      const insert = "INSERT INTO entries VALUES (?, ?, ?, NULL, 0, ?) ON CONFLICT DO NOTHING";
      if (
        !this.#database.get("SELECT 1 FROM entries WHERE key = ?", formerKey) &&
        this.#database.run(insert, key, entry.digest, owner, now + entry.ttl) === 1
      ) {
        return { kind: "claimed", saved: undefined };
      }
      const select =
        "SELECT key, digest, owner, saved, done FROM entries WHERE key = ? AND expires > ?";
      const row = this.#database.get<Row>(select, key, now) ??
        this.#database.get<Row>(select, formerKey, now);
      const held = row?.owner && row.owner !== owner &&
        (!takeOver ||
          this.#database.get("SELECT 1 FROM hosts WHERE name = ? AND expires > ?", row.owner, now));
      const claim = decideClaim(row, entry.digest, Boolean(held));
      if (claim.kind !== "claimed") return claim;
      if (row?.key === formerKey) {
        this.#database.run("DELETE FROM entries WHERE key = ?", formerKey);
      }
      this.#database.run(
        "REPLACE INTO entries VALUES (?, ?, ?, ?, 0, ?)",
        entry.key,
        entry.digest,
        owner,
        row?.saved ?? null,
        now + entry.ttl,
      );
      return claim;
    });
  }

  save(
    { key, digest, ttl }: Entry,
    owner: string,
    saved: Uint8Array,
    done: boolean,
  ): Promise<void> {
    return this.#database.soon((now) =>
      void this.#database.run(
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
    return this.#database.soon(() => {
      this.#database.run(
        "DELETE FROM entries WHERE key = ? AND owner = ? AND (saved IS NULL OR NOT ?)",
        key,
        owner,
        Number(keep),
      );
      if (keep) {
        this.#database.run(
          "UPDATE entries SET owner = NULL WHERE key = ? AND owner = ?",
          key,
          owner,
        );
      }
    });
  }

  take(key: string, bucket: Bucket, wanted: number): Promise<Taken> {
    return this.#database.soon((now) => {
      const before = this.#database.get<BucketRow>("SELECT * FROM buckets WHERE key = ?", key);
      const { taken, row } = takeTokens(before, bucket, wanted, now);
      this.#database.run(
        "REPLACE INTO buckets VALUES (?, ?, ?, ?)",
        key,
        row.tokens,
        row.at,
        row.expires,
      );
      return taken;
    });
  }

  close(): Promise<void> {
    return this.#database.close();
  }

  /** With the inode, a copy of the file is another store. */
  #id(): string {
    const { id } = this.#database.get<{ id: string }>("SELECT id FROM identity")!;
    return `sqlite-${id}-${this.#database.inode}`;
  }

  async #sweep(): Promise<void> {
    const sql =
      "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries WHERE expires <= ? LIMIT ?)";
    while (await this.#database.soon((now) => this.#database.run(sql, now, SWEEP)) === SWEEP);
  }
}
