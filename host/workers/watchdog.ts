// A worker times its own calls. This decides when it has failed to, and must be killed.

import { type Failure, retryableFailure, timeoutFailure } from "../message/outcome.ts";
import { SAMPLE_INTERVAL } from "./worker_load.ts";

/** How long code may go on after its timeout before its worker is replaced, in milliseconds. */
export const GRACE = 1000;

/** A call in the worker. */
export interface Watched {
  /** The same for all calls of one function. */
  of: object;
  timeout: number;
  canRerun: boolean;
}

export class Watchdog {
  #lastSample = performance.now();
  /** Milliseconds since a call last started or ended, less any for which the host was suspended. */
  #sinceProgress = 0;

  onProgress(): void {
    this.#sinceProgress = 0;
  }

  /** In place of `check`, while the worker is at a breakpoint. */
  skip(): void {
    this.#lastSample = performance.now();
  }

  /** Call at each sample. Gives the reason to kill the worker, if there is one. */
  check(calls: readonly Watched[], silentSamples: number): Failure | undefined {
    const now = performance.now();
    this.#sinceProgress += Math.min(now - this.#lastSample, 4 * SAMPLE_INTERVAL);
    this.#lastSample = now;
    const silence = silentSamples * SAMPLE_INTERVAL;
    if (calls.length === 0) {
      // No call is waiting, so allow for a busy machine that is slow to schedule the worker.
      if (silence < 3 * GRACE) return undefined;
      return retryableFailure("timeout", "Code that outlived its call held the thread");
    }
    const silent = silence >= GRACE;
    const timeout = timeoutToEnforce(calls, silent);
    // A responsive worker reports its own timeouts, unless its calls take turns to block the
    // thread or have broken its timers. By now each of them has had its whole timeout.
    const isLate = this.#sinceProgress > (silent ? 1 : calls.length) * timeout + GRACE;
    return isLate ? timeoutFailure(timeout) : undefined;
  }
}

/**
 * The longest timeout among the calls. But nothing tells which function blocks a `silent` worker,
 * and each is held to its own timeout, so there the function with the shortest counts. Its
 * neighbours' calls run again, and only one that could not is waited for.
 */
function timeoutToEnforce(calls: readonly Watched[], silent: boolean): number {
  const longest = new Map<object, number>();
  let least = 0;
  for (const { of, timeout, canRerun } of calls) {
    if (!silent || !canRerun) least = Math.max(least, timeout);
    else longest.set(of, Math.max(longest.get(of) ?? 0, timeout));
  }
  return longest.size > 0 ? Math.max(least, Math.min(...longest.values())) : least;
}
