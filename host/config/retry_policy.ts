// When a failed attempt is made again. Workers use this too, for a workflow's steps.

import type { Config } from "../api/config.ts";
import { requireDuration } from "../api/units.ts";
import type { Failure } from "../message/outcome.ts";
import { refuseUnknown } from "../message/outgoing.ts";
import type { RetryPolicy } from "./settings.ts";

const JITTER = 0.25;

/** `retry` with its defaults. Throws if it is not valid, as a step's may not be. */
export function retryPolicyOf(retry: Config["retry"]): RetryPolicy {
  const stated = retry || {};
  refuseUnknown(stated, ["attempts", "for", "delay", "factor", "maxDelay"], "retry has no option");
  const { attempts = 5, factor = 5 } = stated;
  if (typeof stated !== "object" || !(Number.isInteger(attempts) && attempts >= 1 && factor >= 1)) {
    throw new RangeError(
      "retry must be false, or an object whose attempts and factor are at least 1",
    );
  }
  const delay = requireDuration("retry.delay", stated.delay ?? 1000);
  return {
    attempts: retry === false ? 1 : attempts,
    delay,
    factor,
    maxDelay: requireDuration("retry.maxDelay", stated.maxDelay ?? Math.max(600_000, delay)),
    requests: !!retry,
    ...stated.for !== undefined && { for: requireDuration("retry.for", stated.for) },
  };
}

/**
 * Milliseconds to wait after attempt number `attempt` has failed, or undefined if it was the last.
 * `failingFor` is the time since the first failure.
 */
export function waitBeforeAttempt(
  policy: RetryPolicy,
  failure: Failure,
  attempt: number,
  failingFor: number,
  chance?: number,
): number | undefined {
  const timeLeft = (policy.for ?? Infinity) - failingFor;
  const isLast = policy.for === undefined ? attempt >= policy.attempts : timeLeft <= 0;
  if (failure.permanent || isLast) return undefined;
  return failure.after ?? Math.min(backoff(policy, attempt, chance), timeLeft);
}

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
