import { onAbort } from "./abort.ts";

export interface Waiter<Item, Result> {
  readonly item: Item;
  /** Takes it out of the queue, and resolves its `wait`. */
  resolve(result: Result | undefined): void;
}

/** Those who wait for something, in the order in which they came. */
export class WaitQueue<Item, Result> implements Iterable<Waiter<Item, Result>> {
  readonly #waiters = new Set<Waiter<Item, Result>>();

  get size(): number {
    return this.#waiters.size;
  }

  get first(): Waiter<Item, Result> | undefined {
    return this.#waiters.values().next().value;
  }

  /** A waiter may be resolved while the queue is being iterated. */
  [Symbol.iterator](): Iterator<Waiter<Item, Result>> {
    return this.#waiters.values();
  }

  /** Joins at once. Leaves again, and resolves with nothing, if `signal` aborts first. */
  wait(item: Item, signal?: AbortSignal): Promise<Result | undefined> {
    if (signal?.aborted) return Promise.resolve(undefined);
    return new Promise((done) => {
      const resolve = (result?: Result): void => {
        this.#waiters.delete(waiter);
        unsubscribe?.();
        done(result);
      };
      const waiter = { item, resolve };
      const unsubscribe = signal && onAbort(signal, resolve);
      this.#waiters.add(waiter);
    });
  }

  resolveAll(result?: Result): void {
    for (const { resolve } of this.#waiters) resolve(result);
  }
}
