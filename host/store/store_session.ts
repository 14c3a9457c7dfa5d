// One host's connection to the store. Heartbeats keep the host's claims alive, and operations wait
// out an outage.

import { getLogger } from "@logtape/logtape";
import { causeOf } from "../api/errors.ts";
import { sleep } from "../async/sleep.ts";
import { WaitQueue } from "../async/wait_queue.ts";
import type { JournalAccess } from "./journal.ts";
import type { Location } from "./location.ts";
import type { Claim, Entry, Store } from "./store.ts";

const log = getLogger(["warren", "store"]);

/** A host's claims are free for others this long after its last heartbeat, in milliseconds. */
const LEASE = 6000;
const HEARTBEAT = 1000;

interface Up {
  kind: "up";
  store: Store;
  id: string;
  /** Aborts when the store's id changes, as after its file was deleted. */
  replaced: AbortSignal;
  since: number;
}

/** An operation fails for good when it has failed this often while the store was answering. */
const TRIES = 3;

/** One operation keeps failing, though the store is up. */
export class StoreError extends Error {
  override name = "StoreError";
}

export type StoreState = { kind: "unused" | "opening" } | Up | { kind: "down"; cause: string };

export class StoreSession {
  readonly owner: string;
  readonly #location: Location;
  readonly #closed = new AbortController();
  #state: StoreState = { kind: "unused" };
  readonly #heartbeats = new WaitQueue<void, true>();
  #beating?: Promise<void>;
  #known?: { id: string; replaced: AbortController };

  constructor(location: Location, owner: string) {
    this.#location = location;
    this.owner = owner;
  }

  /** Where the store is, without credentials. */
  get name(): string {
    return this.#location.name;
  }

  get state(): StoreState {
    return this.#state;
  }

  /**
   * Runs `work`, again after any outage, until it succeeds or `signal` aborts. Only a failed heartbeat
   * is an outage: work that fails between good heartbeats rejects with a `StoreError`.
   */
  async use<Result>(
    work: (store: Store, up: Up) => Result | Promise<Result>,
    signal: AbortSignal = this.#closed.signal,
  ): Promise<Result> {
    this.#beating ??= this.#keepBeating();
    for (let failures = 0;;) {
      const state = this.#state;
      try {
        if (state.kind === "up") return await work(state.store, state);
        failures = 0;
      } catch (error) {
        if (++failures >= TRIES && this.#state.kind === "up") {
          throw new StoreError(`The store refused an operation: ${causeOf(error)}`);
        }
      }
      this.#closed.signal.throwIfAborted();
      if (!await this.#heartbeats.wait(undefined, signal)) throw signal.reason;
    }
  }

  claim(entry: Entry, signal: AbortSignal): Promise<Claim> {
    return this.use((store, up) => store.claim(entry, this.owner, leasesHold(up)), signal);
  }

  get hasJournal(): boolean {
    return this.#location.hasJournal;
  }

  get journal(): JournalAccess {
    return {
      owner: this.owner,
      use: (work, signal) => this.use(({ journal }, up) => work(journal!, leasesHold(up)), signal),
    };
  }

  /** Frees this host's claims at once. */
  async close(): Promise<void> {
    this.#closed.abort();
    await this.#beating;
  }

  async #keepBeating(): Promise<void> {
    const { signal } = this.#closed;
    this.#state = { kind: "opening" };
    let store: Store | undefined;
    for (; !signal.aborted; await sleep(HEARTBEAT, signal)) {
      try {
        store ??= await this.#location.open();
        const id = await store.heartbeat(this.owner, LEASE);
        const before = this.#state as StoreState;
        if (before.kind !== "up") {
          log.info("Using the store at {store}", { event: "store_up", store: this.#location.name });
        }
        const known = this.#known;
        const same = known?.id === id;
        const { replaced } = this.#known = same ? known : { id, replaced: new AbortController() };
        const since = same && before.kind === "up" ? before.since : performance.now();
        this.#state = { kind: "up", store, id, replaced: replaced.signal, since };
        if (!same) known?.replaced.abort();
      } catch (error) {
        this.#fail(error);
      }
      this.#heartbeats.resolveAll(true);
    }
    const last = this.#state as StoreState;
    this.#state = { kind: "down", cause: "the host has stopped" };
    this.#heartbeats.resolveAll(true);
    if (last.kind === "up") await last.store.heartbeat(this.owner, 1).catch(() => {});
    await store?.close();
  }

  #fail(error: unknown): void {
    const cause = causeOf(error);
    if (this.#state.kind !== "down" && !this.#closed.signal.aborted) {
      log.error("The store at {store} is down: {cause}. Messages that need it wait", {
        event: "store_down",
        store: this.#location.name,
        cause,
      });
    }
    this.#state = { kind: "down", cause };
  }
}

/** After an outage every lease has run out, so the other hosts first get time to renew theirs. */
function leasesHold({ since }: Up): boolean {
  return performance.now() - since > LEASE;
}
