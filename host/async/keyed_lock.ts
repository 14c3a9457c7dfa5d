import { WaitQueue } from "./wait_queue.ts";

/** Gives a lock up. Calling it again does nothing. */
export type Release = () => void;

/** A lock for each key, granted in the order of the calls to `acquire`. A free key costs nothing. */
export class KeyedLock {
  /** The keys that are held, each with those who wait for it. */
  readonly #held = new Map<string, WaitQueue<void, Release> | undefined>();

  isHeld(key: string): boolean {
    return this.#held.has(key);
  }

  /** Resolves with nothing if `signal` aborts before the lock is granted. */
  acquire(key: string, signal?: AbortSignal): Promise<Release | undefined> {
    if (signal?.aborted) return Promise.resolve(undefined);
    if (!this.#held.has(key)) {
      this.#held.set(key, undefined);
      return Promise.resolve(this.#releaseOf(key));
    }
    const waiting = this.#held.get(key) ?? new WaitQueue();
    this.#held.set(key, waiting);
    return waiting.wait(undefined, signal);
  }

  async run<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    const release = await this.acquire(key);
    try {
      return await work();
    } finally {
      release!();
    }
  }

  #releaseOf(key: string): Release {
    let released = false;
    return () => {
      if (released) return;
      released = true;
      const next = this.#held.get(key)?.first;
      if (next) next.resolve(this.#releaseOf(key));
      else this.#held.delete(key);
    };
  }
}
