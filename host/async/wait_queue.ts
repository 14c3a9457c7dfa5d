import { onAbort } from "./abort.ts";
import { InFlightMap } from "./in_flight_map.ts";

export interface Waiter<Item, Result> {
  readonly item: Item;
  /** Takes it out of the queue, and resolves its `wait`. */
  resolve(result: Result | undefined): void;
}

/** Those who wait for something, in the order in which they came. */
export class WaitQueue<Item, Result> implements Iterable<Waiter<Item, Result>> {
  readonly #waiters = new InFlightMap<number, Waiter<Item, Result>>();
  #nextId = 0;

  get size(): number {
    return this.#waiters.size;
  }

  get first(): Waiter<Item, Result> | undefined {
    return this.#waiters.first?.value;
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
        this.#waiters.delete(id);
        unsubscribe?.();
        done(result);
      };
      const id = this.#nextId++;
      const unsubscribe = signal && onAbort(signal, resolve);
      this.#waiters.set(id, { item, resolve });
    });
  }

  resolveAll(result?: Result): void {
    if (this.size > 0) { for (const { resolve } of this) resolve(result); }
  }
}
