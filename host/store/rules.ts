// What the SQL stores decide once they have locked a row. Redis has the same rules in its scripts.

import type { Bucket } from "../config/settings.ts";
import type { Claim, Taken } from "./store.ts";

/** The most runs that one call of `removeExpired` removes. */
export const REMOVED_RUNS = 200;
/** `removeExpired` takes no further run once it has this many items. */
export const REMOVED_ITEMS = 10_000;
/** How many expired rows one transaction removes. */
export const SWEEP = 1000;

export interface EntryRow {
  digest: string;
  owner: string | null;
  saved: Uint8Array | null;
  done: boolean | number;
}

/** `held` tells whether another host owns the row, and may keep it. */
export function decideClaim(row: EntryRow | undefined, digest: string, held: boolean): Claim {
  const saved = row?.saved ?? undefined;
  if (row && row.digest !== digest && (held || saved)) return { kind: "conflict", saved };
  if (row?.done) return { kind: "done", saved: saved! };
  return held ? { kind: "busy" } : { kind: "claimed", saved };
}

export interface BucketRow {
  tokens: number;
  at: number;
  /** When the bucket is full again, and so the same as a missing one. */
  expires: number;
}

export function takeTokens(
  before: BucketRow | undefined,
  { limit, per, burst }: Bucket,
  wanted: number,
  now: number,
): { taken: Taken; row: BucketRow } {
  const interval = per / limit;
  const available = before
    ? Math.min(burst, before.tokens + Math.max(0, now - before.at) / interval)
    : burst;
  const granted = Math.min(wanted, Math.floor(available));
  const tokens = available - granted;
  const wait = Math.max(0, Math.ceil((1 - tokens) * interval));
  return {
    taken: { granted, left: Math.floor(tokens), wait },
    row: { tokens, at: now, expires: now + Math.ceil((burst - tokens) * interval) },
  };
}
