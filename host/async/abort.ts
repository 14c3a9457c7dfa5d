const callbacks = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `callback` when `signal`, which has not aborted yet, does. Returns the way to unsubscribe.
 * All of a channel's messages share one signal, and `addEventListener` takes longer with each one.
 */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  let all = callbacks.get(signal);
  if (!all) {
    callbacks.set(signal, all = new Set());
    signal.addEventListener("abort", () => all!.forEach((each) => each()), { once: true });
  }
  all.add(callback);
  return () => void all.delete(callback);
}

/** Settles as `promise` does, or rejects with `signal`'s reason if that aborts first. */
export function unlessAborted<Value>(promise: Promise<Value>, signal: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    promise.then(resolve, reject).finally(onAbort(signal, abort));
  });
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => signal.aborted ? resolve() : onAbort(signal, () => resolve()));
}
