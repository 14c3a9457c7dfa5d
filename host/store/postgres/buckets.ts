// Token buckets. As with entries, a batch locks its rows in order and changes them in memory.

import type { Bucket } from "../../config/settings.ts";
import { type BucketRow, takeTokens } from "../rules.ts";
import type { Taken } from "../store.ts";
import { columnsOf, NOW, type Query } from "./database.ts";

export interface Take {
  key: string;
  bucket: Bucket;
  wanted: number;
}

const LOCK = `
  INSERT INTO warren_buckets AS bucket (key, expires)
  SELECT DISTINCT unnest($1::text[]) COLLATE "C", 0 ORDER BY 1
  ON CONFLICT (key) DO UPDATE SET expires = bucket.expires
  RETURNING *, ${NOW} AS now`;

const WRITE = `
  UPDATE warren_buckets SET (tokens, at, expires) = (new.tokens, new.at, new.expires)
  FROM unnest($1::text[], $2::float8[], $3::float8[], $4::float8[]) AS new (key, tokens, at, expires)
  WHERE warren_buckets.key = new.key`;

export async function takeAll(query: Query, takes: Take[]): Promise<Taken[]> {
  type Keyed = BucketRow & { key: string };
  const locked = await query<Keyed & { now: number }>(LOCK, ...columnsOf(takes, "key"));
  const now = Math.max(...locked.map(({ now }) => now));
  const rows = new Map<string, Keyed>(
    locked.filter(({ expires }) => expires > 0).map((row) => [row.key, row]),
  );
  const results = takes.map(({ key, bucket, wanted }) => {
    const { taken, row } = takeTokens(rows.get(key), bucket, wanted, now);
    rows.set(key, { ...row, key });
    return taken;
  });
  await query(WRITE, ...columnsOf([...rows.values()], "key", "tokens", "at", "expires"));
  return results;
}
