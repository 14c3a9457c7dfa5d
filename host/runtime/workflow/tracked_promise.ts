// A promise that knows whether anyone still waits for it. The loser of a `Promise.race` must not go
// on waiting: it would take an event that was meant for a later wait, or wake the run for nothing.

export class TrackedPromise<Value> implements Promise<Value> {
  readonly [Symbol.toStringTag] = "Promise";
  readonly #promise: Promise<Value>;
  /** The promises that were made from this one by `then`, `await`, `Promise.all` and the like. */
  readonly #dependents: TrackedPromise<unknown>[] = [];
  readonly #onAwaited: () => void;
  #settled = false;

  /** `onAwaited` is called whenever this, or a promise that was made from it, gets a dependent. */
  constructor(promise: Promise<Value>, onAwaited: () => void) {
    this.#promise = promise;
    this.#onAwaited = onAwaited;
    const settle = (): void => void (this.#settled = true);
    promise.then(settle, settle);
  }

  /** False once all that waited for it has been settled by something else. */
  get isAwaited(): boolean {
    if (this.#settled) return false;
    return this.#dependents.length === 0 || !!this.#dependents.findLast((one) => one.isAwaited);
  }

  then<Fulfilled = Value, Rejected = never>(
    onFulfilled?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    return TrackedPromise.#derive(this.#promise.then(onFulfilled, onRejected), [this]);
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
    const onAwaited = (): void => sources.forEach((source) => source.#onAwaited());
    const derived = new TrackedPromise(promise, onAwaited);
    for (const source of sources) source.#dependents.push(derived);
    onAwaited();
    return derived;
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
