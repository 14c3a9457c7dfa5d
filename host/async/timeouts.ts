import { Aborter, onAbort } from "./abort.ts";
import { InFlightMap } from "./in_flight_map.ts";

/** The longest that a timer can wait. */
export const MAX_TIMEOUT = 2 ** 31 - 1;

interface Millisecond {
  timer: ReturnType<typeof setTimeout>;
  signal: AbortSignal;
  waiting: number;
}

/**
 * Timeouts that are set thousands of times a second, and seldom pass. Those that are due in one
 * millisecond share a timer. Deno's are slow to make, and keep their callbacks from V8's young
 * collections even after they are cleared.
 */
export class Timeouts {
  readonly #due = new InFlightMap<number, Millisecond>();

  /** Returns the way to cancel. */
  after(milliseconds: number, callback: () => void): () => void {
    const now = performance.now();
    const at = Math.ceil(now + Math.min(milliseconds, MAX_TIMEOUT - 1));
    const due = this.#due.get(at) ?? this.#add(at, at - now);
    let unsubscribe: (() => void) | undefined = onAbort(due.signal, callback);
    due.waiting++;
    return () => {
      if (!unsubscribe) return;
      unsubscribe = void unsubscribe();
      if (--due.waiting > 0 || due.signal.aborted) return;
      clearTimeout(due.timer);
      this.#due.delete(at);
    };
  }

  #add(at: number, wait: number): Millisecond {
    const passed = new Aborter();
    const timer = setTimeout(() => {
      this.#due.delete(at);
      passed.abort(null);
    }, wait);
    const due = { timer, signal: passed.signal, waiting: 0 };
    this.#due.set(at, due);
    return due;
  }
}
