// A synchronous function is run from start to end without a promise. No other call can then run in
// between, so the time that it blocks the thread is known to be its own.

export type MaybePromise<Value> = Value | Promise<Value>;

export function andThen<Value, Next>(
  value: Value | PromiseLike<Value>,
  next: (value: Value) => MaybePromise<Next>,
): MaybePromise<Next> {
  const isThenable = typeof (value as PromiseLike<Value> | undefined)?.then === "function";
  return isThenable ? Promise.resolve(value).then(next) : next(value as Value);
}
