// The statements on `warren_inbox`. Each text holds several, so that a transaction costs two round
// trips besides the function's own. Such a text can have no parameters, so every value that goes
// into one is a number, a hash in hex or base64: never a user's text.

import { Buffer } from "node:buffer";

/** What identifies one message in the inbox. The texts are hashes in hex. */
export interface InboxKey {
  key: string;
  /** Of the body, to tell a duplicate from another message with the same key. */
  digest: string;
  /** Of the credentials of an HTTP request. */
  sender: string;
  /** Milliseconds for which to keep the row. */
  ttl: number;
}

/**
 * The lock makes workers take turns, so all but the first fail at once, with a duplicate table.
 * CREATE INDEX IF NOT EXISTS would wait for every open transaction, and hold up every new one.
 */
export const CREATE = `
  SELECT pg_advisory_xact_lock(hashtext('warren_inbox'));
  CREATE TABLE warren_inbox (
    key text COLLATE "C" PRIMARY KEY,
    digest text NOT NULL,
    sender text NOT NULL,
    result bytea,
    expires timestamptz NOT NULL
  );
  CREATE INDEX ON warren_inbox (expires)`;

export const SWEEP_SIZE = 500;

export const SWEEP = `
  DELETE FROM warren_inbox WHERE key = ANY (ARRAY(
    SELECT key FROM warren_inbox WHERE expires < now()
    ORDER BY expires LIMIT ${SWEEP_SIZE} FOR UPDATE SKIP LOCKED))`;

/**
 * The limits that a transaction sets itself, unless the database has its own. PostgreSQL does not
 * notice in mid-statement that a worker has gone, nor that its machine has.
 */
export const LIMITS = ["statement_timeout", "idle_in_transaction_session_timeout"];

/** One row, with a column for each of `LIMITS`. */
export const READ_LIMITS = `SELECT ${
  LIMITS.map((name) => `current_setting('${name}') AS ${name}`).join(", ")
}`;

/**
 * Its last statement changes one row if the key has none, and waits while another transaction has
 * the key. Each of `limits` is set to `milliseconds`.
 */
export function begin(key: InboxKey, limits: readonly string[], milliseconds: number): string {
  const settings = limits.map((name) => `SET LOCAL ${name} = ${Math.ceil(milliseconds)};`);
  return `BEGIN ISOLATION LEVEL READ COMMITTED; ${settings.join(" ")} ${insert(key)} DO NOTHING`;
}

/**
 * Changes one row if the key's has expired or gone, and else locks it. This takes longer to plan than
 * `begin`'s insert, so it is sent only for a key that has been seen.
 */
export function replaceExpired(key: InboxKey): string {
  return `${insert(key)} DO UPDATE
    SET digest = excluded.digest, sender = excluded.sender, expires = excluded.expires, result = NULL
    WHERE old.expires < now()`;
}

function insert({ key, digest, sender, ttl }: InboxKey): string {
  return `INSERT INTO warren_inbox AS old (key, digest, sender, expires)
    VALUES ('${key}', '${digest}', '${sender}', now() + interval '${ttl} milliseconds')
    ON CONFLICT (key)`;
}

export function readAndEnd({ key }: InboxKey): string {
  return `SELECT digest, sender, encode(result, 'base64') AS result FROM warren_inbox
    WHERE key = '${key}'; ROLLBACK`;
}

/** Its first statement changes no row if the function has rolled the transaction back. */
export function saveAndCommit({ key }: InboxKey, result: Uint8Array): string {
  const text = Buffer.from(result.buffer, result.byteOffset, result.length).toString("base64");
  return `UPDATE warren_inbox SET result = decode('${text}', 'base64')
    WHERE key = '${key}' AND result IS NULL; COMMIT`;
}

export function pin({ key }: InboxKey): string {
  return `UPDATE warren_inbox SET expires = 'infinity' WHERE key = '${key}'`;
}
