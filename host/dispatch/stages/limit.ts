// A message takes a token from the store's bucket just before it runs. One that would wait long
// goes back to its queue, since the broker closes a channel that holds a message for too long.

import { sleep } from "../../async/sleep.ts";
import { WaitQueue } from "../../async/wait_queue.ts";
import type { Bucket } from "../../config/settings.ts";
import { formatDuration } from "../../api/units.ts";
import { finalFailure, type Outcome } from "../../message/outcome.ts";
import type { MessageContext, Next, Stage } from "../context.ts";
import type { Reasons } from "../reasons.ts";
import { ownFailure } from "../report.ts";
import { scopeOf } from "../scope.ts";
import { startMark } from "../start_mark.ts";

/** The longest that a message waits in the host for a token, in milliseconds. */
const HOLD = 10_000;

/** The bucket is asked again at least this often, in case its limit has been edited. */
const RECHECK = 1000;

/** Enough to keep up with the bucket, even if every call takes its whole timeout. */
function prefetchFor({ limit, per }: Bucket, timeout: number): number {
  // A consumer then opens for each token: one message takes it, and the next closes the consumer.
  if (per / limit > HOLD) return 2;
  return Math.ceil(Math.max(timeout, HOLD / 2) * limit / per);
}

/** Hands out one function's tokens. It owns the reason "throttled". */
export class RateLimiter {
  readonly #waiting = new WaitQueue<
    { context: MessageContext; since: number },
    Outcome | "token"
  >();
  readonly #reasons: Reasons;
  #throttle?: AbortController;
  #serving = false;

  constructor(reasons: Reasons) {
    this.#reasons = reasons;
  }

  readonly stage: Stage = (context, next) =>
    context.version.settings.rateLimit ? this.#withToken(context, next) : next(context);

  /** For a new limit, or the function's end. */
  reset(): void {
    this.#throttle?.abort();
    this.#throttle = undefined;
    this.#reasons.limitPrefetch("throttled", Infinity);
    this.#reasons.remove("throttled");
  }

  async #withToken(context: MessageContext, next: Next): Promise<Outcome> {
    const { source, version: { host, settings } } = context;
    const turn = this.#waiting.wait({ context, since: performance.now() }, source.stopping);
    if (!this.#serving) this.#serve();
    const answer = await turn;
    if (answer !== "token") return answer ?? { kind: "withdrawn" };
    if (settings.http && context.deadline !== undefined) {
      const mark = startMark(
        scopeOf(source.session, settings.queue.name),
        settings,
        context.message,
      );
      await host.store.use((store) => store.take(...mark, 1), source.signal);
    }
    return await next(context);
  }

  async #serve(): Promise<void> {
    this.#serving = true;
    for (let first; (first = this.#waiting.first);) {
      try {
        await this.#handOut(first.item.context);
      } catch (error) {
        if (first.item.context.source.stopping.aborted) continue;
        for (const { resolve } of this.#waiting) {
          resolve({ kind: "failed", failure: ownFailure(error) });
        }
      }
    }
    this.#serving = false;
  }

  /** Gives out the tokens that there are, and then waits for more. */
  async #handOut({ current, source }: MessageContext): Promise<void> {
    const { host, settings: { rateLimit: bucket, timeout, ordered, queue }, pool } = current();
    if (!bucket) return this.#waiting.resolveAll("token");
    // Tokens spent while a worker starts would all begin at once.
    await pool.warm().catch(() => {});
    const { granted, left, wait } = await host.store.use(
      (store) => store.take(scopeOf(source.session, queue.name), bucket, this.#waiting.size),
      source.stopping,
    );
    for (const { resolve } of [...this.#waiting].slice(0, granted)) resolve("token");
    if (left > 0) this.#reasons.limitPrefetch("throttled", Infinity);
    if (wait === 0) return;

    this.#refuseTheLate(bucket, wait);
    const first = this.#waiting.first?.item;
    if (!first) return;
    // An ordered message would lose its count of attempts. Its config bounds its wait instead.
    if (!ordered && performance.now() + wait - first.since > HOLD) {
      this.#throttleFor(wait, prefetchFor(bucket, timeout));
    }
    await sleep(Math.min(wait, RECHECK), first.context.source.stopping);
  }

  async #throttleFor(wait: number, prefetch: number): Promise<void> {
    if (this.#throttle) return;
    const { signal } = this.#throttle = new AbortController();
    this.#reasons.add("throttled");
    this.#reasons.limitPrefetch("throttled", prefetch);
    // In steps, since a timer cannot wait for longer than 24 days.
    for (const end = Date.now() + wait; Date.now() < end;) {
      await sleep(Math.min(60_000, end - Date.now()), signal);
      if (signal.aborted) return;
    }
    this.#throttle = undefined;
    this.#reasons.remove("throttled");
  }

  /** A caller whose turn would come after its deadline is told so now. */
  #refuseTheLate({ limit, per }: Bucket, wait: number): void {
    for (const { item: { context }, resolve } of this.#waiting) {
      if (Date.now() + wait < (context.deadline ?? Infinity)) {
        wait += per / limit;
        continue;
      }
      const text = `The rate limit allows no call for ${
        formatDuration(wait)
      }, which is past the caller's deadline`;
      // With `after`, the caller takes it that nothing has run. A breaker's probe spends no attempt,
      // but it leaves its trace id.
      const hasRun = context.attempt > 1 || context.traceId !== undefined;
      const after = hasRun ? undefined : Math.ceil(wait);
      resolve({ kind: "failed", failure: { ...finalFailure("expired", text), after } });
    }
  }
}
