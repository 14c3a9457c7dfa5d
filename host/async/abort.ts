/** A property and not a `WeakMap`, whose values V8 keeps through every young collection. */
const SUBSCRIBERS = Symbol("subscribers");
type Signal = AbortSignal & { [SUBSCRIBERS]?: Subscriber };

/** One link of a ring, in the order of subscription. The signal holds a link with no callback. */
class Subscriber {
  previous: Subscriber = this;
  next: Subscriber = this;

  constructor(readonly callback?: () => void) {}

  get isAlone(): boolean {
    return this.next === this;
  }

  insertBefore(other: Subscriber): void {
    this.previous = other.previous;
    this.next = other;
    other.previous = this.previous.next = this;
  }

  /** Also forgets its neighbours, or a dead link would keep them from a young collection. */
  leave(): void {
    this.previous.next = this.next;
    this.next.previous = this.previous;
    this.previous = this.next = this;
  }
}

/** The head of a ring whose `Aborter` calls it, with no event listener. */
class OwnRing extends Subscriber {}

/** An `AbortController` for the path of a message: `onAbort` adds no listener to its signal. */
export class Aborter extends AbortController {
  constructor() {
    super();
    (this.signal as Signal)[SUBSCRIBERS] = new OwnRing();
  }

  override abort(reason?: unknown): void {
    if (this.signal.aborted) return;
    super.abort(reason);
    callAll.call(this.signal);
  }
}

/**
 * Calls `callback` when `signal`, which has not aborted yet, does. Returns the way to unsubscribe.
 * All of a channel's messages share one signal, and `addEventListener` takes longer with each one.
 */
export function onAbort(signal: Signal, callback: () => void): () => void {
  const ring = signal[SUBSCRIBERS] ??= new Subscriber();
  const listens = !(ring instanceof OwnRing);
  if (listens && ring.isAlone) signal.addEventListener("abort", callAll, { once: true });
  const subscriber = new Subscriber(callback);
  subscriber.insertBefore(ring);
  return () => {
    subscriber.leave();
    // While a signal has a listener, `AbortSignal.timeout` keeps the process alive, and the sources
    // of an `AbortSignal.any` keep it in memory.
    if (listens && ring.isAlone) signal.removeEventListener("abort", callAll);
  };
}

function callAll(this: Signal): void {
  for (const ring = this[SUBSCRIBERS]!; !ring.isAlone;) {
    const { next } = ring;
    next.leave();
    try {
      next.callback!();
    } catch (error) {
      // As with an event listener, it stops neither the other callbacks nor whoever aborts.
      queueMicrotask(() => {
        throw error;
      });
    }
  }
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
