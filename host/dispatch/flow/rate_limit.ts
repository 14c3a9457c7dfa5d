// A message takes a token from the store's bucket just before it runs. One that would wait long
// goes back to its queue, since the broker closes a channel that holds a message for too long.

import { sleep } from "../../async/sleep.ts";
import type { Bucket } from "../../contract/config.ts";
import { finalFailure, type Outcome } from "../../contract/outcome.ts";
import { formatDuration } from "../../contract/units.ts";
import { type Case, deadlineOf } from "../case.ts";
import { Line } from "./line.ts";
import { scopeOf } from "./scope.ts";
import { startMark } from "./start_mark.ts";

/** The longest that a message waits in the host for a token, in milliseconds. */
const HOLD = 10_000;

/** The bucket is asked again at least this often, in case its limit has been edited. */
const RECHECK = 1000;

export interface Valve {
  /** Hands back what waits, and after `pause` ms holds no more than `prefetch` messages. */
  narrow(prefetch: number, pause: number): void;
  /** Undoes `narrow`. */
  widen(): void;
}

/** Enough to keep up with the bucket, even if every call takes its whole timeout. */
function prefetchFor({ limit, per }: Bucket, timeout: number): number {
  // The intake then opens for each token: one message takes it, and the next closes the intake.
  if (per / limit > HOLD) return 2;
  return Math.ceil(Math.max(timeout, HOLD / 2) * limit / per);
}

export class RateLimiter {
  readonly #line = new Line<Outcome | undefined>();
  readonly #valve: Valve;
  #serving = false;

  constructor(valve: Valve) {
    this.#valve = valve;
  }

  /** Resolves with nothing when the message may run, or with the outcome that it has instead. */
  async admit(it: Case): Promise<Outcome | undefined> {
    const turn = this.#line.join(it);
    if (!this.#serving) this.#serve();
    const instead = await turn;
    const { host, settings } = it.version;
    if (instead || !settings.http || deadlineOf(it) === undefined) return instead;
    const mark = startMark(scopeOf(it.delivery.session, settings.queue.name), settings, it.message);
    return await host.store.use((store) => store.take(...mark, 1), it.delivery.signal)
      .then(() => undefined, () => ({ kind: "withdrawn" }));
  }

  async #serve(): Promise<void> {
    this.#serving = true;
    const { waiters } = this.#line;
    while (waiters.size > 0) {
      const [{ it }] = waiters;
      const { host, settings, pool } = it.current();
      const { rateLimit: bucket, timeout, ordered } = settings;
      if (!bucket) {
        for (const { leave } of waiters) leave(undefined);
        break;
      }
      // Tokens spent while a worker starts would all begin at once.
      await pool.warm().catch(() => {});
      const key = scopeOf(it.delivery.session, settings.queue.name);
      const taken = await host.store.use(
        (store) => store.take(key, bucket, waiters.size),
        it.delivery.stopping,
      )
        .catch(() => undefined);
      if (!taken) continue;
      for (const { leave } of [...waiters].slice(0, taken.granted)) leave(undefined);
      if (taken.left > 0) this.#valve.widen();
      if (taken.wait === 0) continue;

      this.#refuseTheLate(bucket, taken.wait);
      const [first] = waiters;
      if (!first) break;
      // An ordered message would lose its count of attempts. Its config bounds its wait instead.
      if (!ordered && performance.now() + taken.wait - first.since > HOLD) {
        this.#valve.narrow(prefetchFor(bucket, timeout), taken.wait);
      }
      await sleep(Math.min(taken.wait, RECHECK), first.it.delivery.stopping);
    }
    this.#serving = false;
  }

  /** A caller whose turn would come after its deadline is told so now. */
  #refuseTheLate({ limit, per }: Bucket, wait: number): void {
    for (const { it, leave } of this.#line.waiters) {
      if (Date.now() + wait < (deadlineOf(it) ?? Infinity)) {
        wait += per / limit;
        continue;
      }
      const text = `The rate limit allows no call for ${
        formatDuration(wait)
      }, which is past the caller's deadline`;
      // With `after`, the caller takes it that nothing has run.
      const after = it.attempt === 1 ? Math.ceil(wait) : undefined;
      leave({ kind: "failed", failure: { ...finalFailure("expired", text), after } });
    }
  }
}
