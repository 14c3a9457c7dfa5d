import type { RetryPolicy } from "../config/settings.ts";

const JITTER = 0.25;

/**
 * Milliseconds to wait after attempt number `attempt` has failed. Jitter only lengthens a wait, so
 * the base is capped below `maxDelay` to leave room for the jitter. `chance` is from 0 to 1.
 */
export function backoff(
  { delay, factor, maxDelay }: RetryPolicy,
  attempt: number,
  chance: number = Math.random(),
): number {
  const highest = Math.max(delay, maxDelay / (1 + JITTER));
  const least = Math.min(delay && delay * factor ** (attempt - 1), highest);
  return Math.ceil(Math.min(maxDelay, least * (1 + JITTER * chance)));
}
