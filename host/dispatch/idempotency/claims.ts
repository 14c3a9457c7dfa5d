import { KeyedLock, type Release } from "../../async/keyed_lock.ts";
import { AGAIN, retry } from "../../async/retry.ts";
import type { Content } from "../../message/message.ts";
import { decodeResult, encodeResult, type Result } from "../../message/result.ts";
import type { Claim, Entry } from "../../store/store.ts";
import type { StoreSession } from "../../store/store_session.ts";

/**
 * An unfinished claim must outlast any call, however short the function's `ttl`. If its host dies,
 * the host's lease frees the claim sooner.
 */
const CLAIM_TTL = 2 * 864e5;

/**
 * The store records only which host owns a key, so claims within one host need a lock of their own.
 */
const turns = new WeakMap<StoreSession, KeyedLock>();

/** Gives the form in which a result is stored. */
type ToStored = (result: Result) => Result;

/** A key that this host has claimed. Other hosts wait for it until it is saved as done, or released. */
export class OwnedClaim {
  readonly #session: StoreSession;
  readonly #entry: Entry;
  readonly #endTurn: Release;
  readonly #toStored: ToStored;
  #storedReply?: Content;
  #done = false;

  constructor(session: StoreSession, entry: Entry, endTurn: Release, toStored: ToStored) {
    this.#toStored = toStored;
    this.#session = session;
    this.#entry = entry;
    this.#endTurn = endTurn;
  }

  /** Keeps the reply that an earlier owner saved, so that later saves do not replace it. */
  resume(saved: Uint8Array): void {
    this.#storedReply = decodeResult(saved).reply;
  }

  /** A result with nothing left to publish is final. */
  async save(result: Result): Promise<void> {
    const { reply, publications } = this.#toStored(result);
    const saved = encodeResult({ reply: this.#storedReply ?? reply, publications });
    const done = publications.length === 0;
    const entry = done ? this.#entry : unfinished(this.#entry);
    await this.#session.use((store) => store.save(entry, this.#session.owner, saved, done));
    this.#done = done;
  }

  /**
   * With `keep`, what was saved goes to the key's next owner. The store is told in the background,
   * so that a host can stop while the store is down.
   */
  release(keep: boolean): void {
    if (this.#done) return this.#endTurn();
    this.#session.use((store) => store.release(this.#entry.key, this.#session.owner, keep))
      .then(this.#endTurn, this.#endTurn);
  }
}

export type Claimed =
  | Exclude<Claim, { kind: "busy" | "claimed" }>
  | { kind: "claimed"; saved?: Uint8Array; owned: OwnedClaim };

/** Waits while the key is in use on any host. Resolves with nothing if `signal` aborts first. */
export async function claim(
  session: StoreSession,
  entry: Entry,
  signal: AbortSignal,
  toStored: ToStored = (result) => result,
): Promise<Claimed | undefined> {
  if (!turns.has(session)) turns.set(session, new KeyedLock());
  // An edit can exchange an entry's two names, and both versions must take the same lock.
  const { key, formerKey = key } = entry;
  const endTurn = await turns.get(session)!.acquire(key < formerKey ? key : formerKey, signal);
  if (!endTurn) return undefined;
  const owned = new OwnedClaim(session, entry, endTurn, toStored);
  try {
    const result = await retry(signal, async () => {
      const result = await session.claim(unfinished(entry), signal);
      return result.kind === "busy" ? AGAIN : result;
    }, { first: 12, longest: 500 });
    if (result.kind === "claimed") {
      if (result.saved) owned.resume(result.saved);
      return { ...result, owned };
    }
    endTurn();
    return result;
  } catch (error) {
    // The claim may have reached the store, though its answer did not come back.
    owned.release(true);
    if (!signal.aborted) throw error;
  }
}

function unfinished(entry: Entry): Entry {
  return { ...entry, ttl: Math.max(entry.ttl, CLAIM_TTL) };
}
