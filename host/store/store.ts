import type { Bucket } from "../config/settings.ts";

/** The layout of both stores, and of what `saved` holds. */
export const SCHEMA_VERSION = 1;

export type Claim =
  /** The key is the caller's now. `saved` is what an earlier owner had got as far as. */
  | { kind: "claimed"; saved?: Uint8Array }
  | { kind: "busy" }
  | { kind: "done"; saved: Uint8Array }
  /** The key is in use with another digest. */
  | { kind: "conflict"; saved?: Uint8Array };

export interface Entry {
  key: string;
  /** Where `claim` looks if there is nothing under `key`. What it claims there moves to `key`. */
  formerKey?: string;
  /** Tells a duplicate from a different message with the same key. */
  digest: string;
  /** Milliseconds for which to keep it. */
  ttl: number;
}

export interface Taken {
  granted: number;
  /** Whole tokens that remain. */
  left: number;
  /** Milliseconds until there is a token again. */
  wait: number;
}

/** What hosts share. Each operation is atomic, and safe to repeat, except that `take` takes again. */
export interface Store {
  /** Keeps `owner`'s claims alive for `lease` ms. Resolves with an id that no other store has. */
  heartbeat(owner: string, lease: number): Promise<string>;
  /** A key whose owner's lease has run out is taken over only if `takeOver`. */
  claim(entry: Entry, owner: string, takeOver: boolean): Promise<Claim>;
  /** Does nothing to a key that is done, or that another owner has taken over, unless `done`. */
  save(entry: Entry, owner: string, saved: Uint8Array, done: boolean): Promise<void>;
  /** Gives up a key that is not done. With `keep`, what was saved goes to its next owner. */
  release(key: string, owner: string, keep: boolean): Promise<void>;
  take(key: string, bucket: Bucket, wanted: number): Promise<Taken>;
  close(): Promise<void>;
}

export function newerSchema(version: unknown): Error {
  return new Error(
    `it has schema version ${version}, and this Warren knows ${SCHEMA_VERSION}. Upgrade Warren`,
  );
}
