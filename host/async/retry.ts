import { sleep } from "./sleep.ts";

/** What an attempt returns in order to be made again. */
export const AGAIN: unique symbol = Symbol("again");

/** The first and the longest wait, in milliseconds. */
export interface Backoff {
  first?: number;
  longest?: number;
}

/** How long to wait after `failures` earlier failures in a row: it doubles, with jitter. */
export function backoffDelay(
  failures: number,
  { first = 100, longest = 5000 }: Backoff = {},
): number {
  return Math.min(longest, first * 2 ** failures) * (0.75 + Math.random() / 4);
}

/**
 * Whether a `retry` loop should log this failure. The first four often come from a connection that
 * is ending, so only the fifth is logged, and every sixteenth from there: about one a minute.
 */
export function shouldLog(failures: number): boolean {
  return failures % 16 === 4;
}

/**
 * Makes `attempt` until it returns something other than `AGAIN`, with backoff in between. Rejects if
 * an attempt throws, or with `signal`'s reason once that has aborted.
 */
export async function retry<Result>(
  signal: AbortSignal,
  attempt: (failures: number) => Result | typeof AGAIN | Promise<Result | typeof AGAIN>,
  backoff?: Backoff,
): Promise<Result> {
  for (let failures = 0;; failures++) {
    signal.throwIfAborted();
    const result = await attempt(failures);
    if (result !== AGAIN) return result;
    await sleep(backoffDelay(failures, backoff), signal);
  }
}
