// What one function has done on this host since it started. It is kept for every message, so it is
// plain counters and bounded lists.

import type { Failure } from "../message/outcome.ts";
import { type Attempt, type Fate, RecentCall, Ring } from "./recent_calls.ts";

/** The bucket bounds of the Prometheus duration histogram, in milliseconds. */
export const MARKS: readonly number[] = [
  0.25,
  0.5,
  1,
  2.5,
  5,
  10,
  25,
  50,
  100,
  250,
  500,
  1000,
  2500,
  5000,
  10_000,
  30_000,
  60_000,
  300_000,
];

/**
 * The upper bounds of the duration buckets. Each Prometheus bucket is split in three, for closer
 * percentiles. One more bucket holds the rest.
 */
export const BUCKETS: readonly number[] = MARKS.flatMap((mark, index) => {
  const third = (mark - (MARKS[index - 1] ?? 0)) / 3;
  return [mark - 2 * third, mark - third, mark];
});

/** A `PermanentError`'s code is the function's to choose, so all of those count as "refused". */
export const OUTCOMES: readonly string[] = [
  "ok",
  "refused",
  "failed",
  "bad_input",
  "bad_output",
  "too_large",
  "timeout",
  "crashed",
  "out_of_memory",
  "unroutable",
  "expired",
  "consumer_timeout",
];

export class Stats {
  /** Messages that have been dispatched and have not finished. */
  inFlight = 0;
  /** Attempts, by each of `OUTCOMES` that has occurred. */
  readonly attempts: Record<string, number> = { ok: 0 };
  readonly fates: Record<Fate, number> = { retried: 0, error_reply: 0, dead_letter: 0 };
  /** Attempts in each of `BUCKETS`, not cumulative. */
  readonly durations: number[] = Array(BUCKETS.length + 1).fill(0);
  totalDuration = 0;
  /** Workers that were started when there was none. */
  coldStarts = 0;
  /** By the code of the cause. */
  readonly workerDeaths: Record<string, number> = {};
  readonly recent: Ring<RecentCall> = new Ring(500);
  /** Kept apart from `recent`, so that successes do not push a rare failure out. */
  readonly recentFailures: Ring<RecentCall> = new Ring(20);

  succeeded(attempt: Attempt): void {
    this.attempts.ok++;
    this.#record(attempt);
  }

  /** `id` names the error reply or the dead letter. */
  failed(
    attempt: Attempt,
    { code, message, stack, source }: Failure,
    fate: Fate,
    id?: string,
  ): void {
    const outcome = source !== "function" && OUTCOMES.includes(code) ? code : "refused";
    this.attempts[outcome] = (this.attempts[outcome] ?? 0) + 1;
    this.fates[fate]++;
    this.recentFailures.add(this.#record(attempt, { code, message, stack, fate, id }));
  }

  #record(attempt: Attempt, failure?: RecentCall["failure"]): RecentCall {
    const { duration } = attempt;
    let bucket = 0;
    while (duration > BUCKETS[bucket]) bucket++;
    this.durations[bucket]++;
    this.totalDuration += duration;
    const call = new RecentCall(attempt, failure);
    this.recent.add(call);
    return call;
  }
}
