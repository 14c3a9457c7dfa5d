// A promise that knows whether anyone still waits for it. The loser of a `Promise.race` must not go
// on waiting: it would take an event that was meant for a later wait, or wake the run for nothing.

export class TrackedPromise<Value> implements Promise<Value> {
  readonly [Symbol.toStringTag] = "Promise";
  readonly #promise: Promise<Value>;
  /** The promises that this one was made from, by `then`, `await`, `Promise.all` and the like. */
  readonly #sources: TrackedPromise<unknown>[] = [];
  readonly #onChange?: (isAwaited: boolean) => void;
  /** How many of the promises that were made from this one are awaited. Undefined if none was made. */
  #waiters?: number;
  #settled = false;

  /** `onChange` is called when the last waiter has gone, and when another comes after that. */
  constructor(promise: Promise<Value>, onChange?: (isAwaited: boolean) => void) {
    this.#promise = promise;
    this.#onChange = onChange;
    const settle = (): void => {
      if (this.isAwaited) TrackedPromise.#addWaiters(this.#sources, -1);
      this.#settled = true;
    };
    promise.then(settle, settle);
  }

  /** False once all that waited for it has been settled by something else. */
  get isAwaited(): boolean {
    return !this.#settled && this.#waiters !== 0;
  }

  then<Fulfilled = Value, Rejected = never>(
    onFulfilled?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    // A wait that a callback returns is wanted only for as long as the callback's result is.
    const follow = <Given, Next>(callback: (given: Given) => Next) => (given: Given): Next => {
      const next = callback(given);
      if (!(next instanceof TrackedPromise)) return next;
      derived.#waitFor([next]);
      return next.#promise as Next;
    };
    const derived: TrackedPromise<Fulfilled | Rejected> = TrackedPromise.#derive(
      this.#promise.then(onFulfilled && follow(onFulfilled), onRejected && follow(onRejected)),
      [this],
    );
    return derived;
  }

  catch<Rejected = never>(
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Value | Rejected> {
    return this.then(undefined, onRejected);
  }

  finally(onFinally?: (() => void) | null): Promise<Value> {
    return TrackedPromise.#derive(this.#promise.finally(onFinally), [this]);
  }

  static #derive<Value>(
    promise: Promise<Value>,
    sources: TrackedPromise<unknown>[],
  ): TrackedPromise<Value> {
    const derived = new TrackedPromise(promise);
    derived.#waitFor(sources);
    return derived;
  }

  #waitFor(sources: TrackedPromise<unknown>[]): void {
    for (const source of sources) this.#sources.push(source);
    TrackedPromise.#addWaiters(sources, this.isAwaited ? 1 : 0);
  }

  /** A loop and no recursion, since a chain of `then` can be deeper than the stack. */
  static #addWaiters(promises: TrackedPromise<unknown>[], count: number): void {
    const changes = promises.map((promise) => ({ promise, count }));
    for (const { promise, count } of changes) {
      const before = promise.isAwaited;
      promise.#waiters = (promise.#waiters ?? 0) + count;
      if (promise.isAwaited === before) continue;
      promise.#onChange?.(!before);
      for (const source of promise.#sources) {
        changes.push({ promise: source, count: before ? -1 : 1 });
      }
    }
  }

  // JavaScript does not tell a promise that it is in a race, so the combinators have to. For any
  // other promises they behave as before.
  static {
    for (const name of ["all", "allSettled", "race", "any"] as const) {
      const native = Promise[name] as (values: Iterable<unknown>) => Promise<unknown>;
      const combine = function (this: unknown, values: Iterable<unknown>): Promise<unknown> {
        const tracked: TrackedPromise<unknown>[] = [];
        const combined = native.call(
          this,
          (function* () {
            for (const value of values) {
              if (value instanceof TrackedPromise) tracked.push(value);
              yield value instanceof TrackedPromise ? value.#promise : value;
            }
          })(),
        );
        return tracked.length > 0 ? TrackedPromise.#derive(combined, tracked) : combined;
      };
      Object.assign(Promise, { [name]: combine });
    }
  }
}
