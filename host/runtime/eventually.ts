// A function that never waits is run from start to end without a promise, so that the time it
// holds the thread is known to be its own.

export type Eventually<Value> = Value | Promise<Value>;

export function andThen<Value, Next>(
  value: Value | PromiseLike<Value>,
  next: (value: Value) => Eventually<Next>,
): Eventually<Next> {
  const waits = typeof (value as PromiseLike<Value> | undefined)?.then === "function";
  return waits ? Promise.resolve(value).then(next) : next(value as Value);
}
