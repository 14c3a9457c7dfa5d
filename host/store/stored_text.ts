// Users' text in a form that any SQL database can hold, index and tell apart. A database refuses or
// replaces NUL and lone surrogates, and PostgreSQL cannot index long text.

import { createHash } from "node:crypto";
import type { RunKey, RunRow } from "./journal.ts";

const LONGEST_KEY = 400;

/** Printable ASCII, as in a JSON string. */
export function escaped(text: string): string {
  return JSON.stringify(text).slice(1, -1)
    .replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function unescaped(stored: string): string {
  return JSON.parse(`"${stored}"`);
}

/** Long text ends in its hash, which makes it longer than any text that is kept whole. */
export function storedKey(text: string): string {
  const whole = escaped(text);
  if (whole.length <= LONGEST_KEY) return whole;
  return whole.slice(0, LONGEST_KEY) + createHash("sha256").update(whole).digest("hex");
}

/** A tab parts the two, since neither can hold one. */
export function storedRunKey({ scope, id }: RunKey): string {
  return `${storedKey(scope)}\t${storedKey(id)}`;
}

/** The columns of a `RunRow`, as a database gives them. */
export type StoredRow = Pick<RunRow, "version" | "state" | "created" | "details"> & {
  owner: string | null;
  due: number | null;
  expires: number | null;
};

export function rowOf(stored: StoredRow): RunRow {
  const { version, state, created, owner, due, expires, details } = stored;
  const row: RunRow = { version, state, created, details };
  if (owner !== null) row.owner = owner;
  if (due !== null) row.due = due;
  if (expires !== null) row.expires = expires;
  return row;
}
