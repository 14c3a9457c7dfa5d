import type { Bucket } from "../config/settings.ts";
import type { Journal } from "./journal.ts";

export type Claim =
  /**
   * The caller now owns the key. `saved` is an earlier owner's result, with unsent publications.
   */
  | { kind: "claimed"; saved?: Uint8Array }
  | { kind: "busy" }
  | { kind: "done"; saved: Uint8Array }
  /** The key is in use with another digest. */
  | { kind: "conflict"; saved?: Uint8Array };

export interface Entry {
  key: string;
  /**
   * A fallback for `claim` if `key` has no entry. An entry that is claimed there moves to `key`.
   */
  formerKey?: string;
  /** Tells a duplicate from a different message with the same key. */
  digest: string;
  /** Milliseconds for which to keep the entry. */
  ttl: number;
}

export interface Taken {
  granted: number;
  /** Whole tokens that remain. */
  left: number;
  /** Milliseconds until there is a token again. */
  wait: number;
}

/** The state that hosts share. Each operation is atomic, and all but `take` are idempotent. */
export interface Store {
  /** Redis has none, since it may lose or evict what it has acknowledged. */
  readonly journal?: Journal;
  /**
   * For a store with a journal: the id that `heartbeat` gives, or undefined if no host has made a
   * journal there. Unlike `heartbeat`, it creates and changes nothing.
   */
  identify?(): Promise<string | undefined>;
  /** Keeps `owner`'s claims alive for `lease` ms. Resolves with an id that no other store has. */
  heartbeat(owner: string, lease: number): Promise<string>;
  /** A key whose owner's lease has run out is taken over only if `takeOver`. */
  claim(entry: Entry, owner: string, takeOver: boolean): Promise<Claim>;
  /**
   * Never changes a key that is done. Changes a key that another owner has taken only if `done`.
   */
  save(entry: Entry, owner: string, saved: Uint8Array, done: boolean): Promise<void>;
  /** Gives up a key that is not done. With `keep`, what was saved goes to its next owner. */
  release(key: string, owner: string, keep: boolean): Promise<void>;
  /** Takes up to `wanted` tokens from a token bucket. */
  take(key: string, bucket: Bucket, wanted: number): Promise<Taken>;
  close(): Promise<void>;
}

export function newerSchema(version: unknown, known: number): Error {
  return new Error(
    `it has schema version ${version}, and this Warren knows ${known}. Upgrade Warren`,
  );
}
