import { unlessAborted } from "../../async/abort.ts";
import { backoffDelay } from "../../async/retry.ts";
import { sleep } from "../../async/sleep.ts";
import type { Keeper } from "../../store/keeper.ts";
import type { Claim, Entry } from "../../store/store.ts";

export type Won = Exclude<Claim, { kind: "busy" }>;

/** A claim outlives any call, however short its function's `ttl`. Its host's lease is what ends it. */
const CLAIM_TTL = 2 * 864e5;

/** The store knows hosts, not messages, so two claims from one host have to take turns here. */
const turns = new Map<string, Promise<void>>();

/** Waits until no one else on this host has `key`. The result must be called to end the turn. */
export async function takeTurn(key: string, signal: AbortSignal): Promise<() => void> {
  for (let before; (before = turns.get(key));) await unlessAborted(before, signal);
  const { promise, resolve } = Promise.withResolvers<void>();
  turns.set(key, promise);
  return () => {
    turns.delete(key);
    resolve();
  };
}

/** Waits while another host has the key. Rejects if `signal` aborts first. */
export async function claim(keeper: Keeper, entry: Entry, signal: AbortSignal): Promise<Won> {
  for (let tries = -3;; tries++) {
    signal.throwIfAborted();
    const result = await keeper.claim(unfinished(entry), signal);
    if (result.kind !== "busy") return result;
    await sleep(backoffDelay(tries, { longest: 500 }), signal);
  }
}

export function unfinished(entry: Entry): Entry {
  return { ...entry, ttl: Math.max(entry.ttl, CLAIM_TTL) };
}
