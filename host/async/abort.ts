import { InFlightMap } from "./in_flight_map.ts";

/** A property and not a `WeakMap`, whose values V8 keeps through every young collection. */
const CALLBACKS = Symbol("callbacks");
type Signal = AbortSignal & { [CALLBACKS]?: InFlightMap<number, () => void> };

let nextId = 0;

/**
 * Calls `callback` when `signal`, which has not aborted yet, does. Returns the way to unsubscribe.
 * All of a channel's messages share one signal, and `addEventListener` takes longer with each one.
 */
export function onAbort(signal: Signal, callback: () => void): () => void {
  const all = signal[CALLBACKS] ??= new InFlightMap();
  if (all.size === 0) signal.addEventListener("abort", callAll, { once: true });
  const id = nextId++;
  all.set(id, callback);
  return () => {
    // While a signal has a listener, `AbortSignal.timeout` keeps the process alive, and the sources
    // of an `AbortSignal.any` keep it in memory.
    if (all.delete(id) && all.size === 0) signal.removeEventListener("abort", callAll);
  };
}

function callAll(this: Signal): void {
  for (const each of this[CALLBACKS]!.values()) each();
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
