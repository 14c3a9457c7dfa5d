// A message takes a token from the store's bucket just before it runs. If the next token is far
// off, the consumer is cancelled and the waiting messages are requeued, because the broker closes a
// channel that leaves a message unacked for too long.

import { sleep } from "../../async/sleep.ts";
import { WaitQueue } from "../../async/wait_queue.ts";
import type { Bucket } from "../../config/settings.ts";
import { formatDuration } from "../../api/units.ts";
import { finalFailure, type Outcome } from "../../message/outcome.ts";
import type { MessageContext, Next, Stage } from "../context.ts";
import type { Reasons } from "../reasons.ts";
import { hostFailure } from "../report.ts";
import { scopeOf } from "../scope.ts";
import { startMark } from "../start_mark.ts";

/** A message that would wait longer than this for a token is requeued, in milliseconds. */
const THROTTLE_AFTER = 10_000;

/** The bucket is asked again at least this often, in case its limit has been edited. */
const RECHECK = 1000;

/** A prefetch that is enough to use every token, even if each call takes its whole timeout. */
function prefetchFor({ limit, per }: Bucket, timeout: number): number {
  // Tokens are so rare that the function consumes only briefly for each. One message takes the
  // token, and the second finds the bucket empty, which cancels the consumer again.
  if (per / limit > THROTTLE_AFTER) return 2;
  return Math.ceil(Math.max(timeout, THROTTLE_AFTER / 2) * limit / per);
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

  /** Ends any throttling. Call when the limit changes or the function stops. */
  reset(): void {
    this.#throttle?.abort();
    this.#throttle = undefined;
    this.#reasons.limitPrefetch("throttled", Infinity);
    this.#reasons.remove("throttled");
  }

  async #withToken(context: MessageContext, next: Next): Promise<Outcome> {
    const { inbound, version: { host, settings } } = context;
    const turn = this.#waiting.wait({ context, since: performance.now() }, inbound.stopping);
    if (!this.#serving) this.#serve();
    const answer = await turn;
    if (answer !== "token") return answer ?? { kind: "withdrawn" };
    if (settings.http && context.deadline !== undefined) {
      const mark = startMark(
        scopeOf(inbound.session, settings.queue.name),
        settings,
        context.message,
      );
      await host.store.use((store) => store.take(...mark, 1), inbound.signal);
    }
    return await next(context);
  }

  async #serve(): Promise<void> {
    this.#serving = true;
    for (let first; (first = this.#waiting.first);) {
      try {
        await this.#handOut(first.item.context);
      } catch (error) {
        if (first.item.context.inbound.stopping.aborted) continue;
        for (const { resolve } of this.#waiting) {
          resolve({ kind: "failed", failure: hostFailure(error) });
        }
      }
    }
    this.#serving = false;
  }

  /** Gives the available tokens to the waiting messages, and then sleeps until more are due. */
  async #handOut({ current, inbound }: MessageContext): Promise<void> {
    const { host, settings: { rateLimit: bucket, timeout, ordered, queue }, pool } = current();
    if (!bucket) return this.#waiting.resolveAll("token");
    // Start a worker first. Otherwise the calls that got tokens during its start would run in a
    // burst.
    await pool.warm().catch(() => {});
    const { granted, left, wait } = await host.store.use(
      (store) => store.take(scopeOf(inbound.session, queue.name), bucket, this.#waiting.size),
      inbound.stopping,
    );
    for (const { resolve } of [...this.#waiting].slice(0, granted)) resolve("token");
    if (left > 0) this.#reasons.limitPrefetch("throttled", Infinity);
    if (wait === 0) return;

    this.#expireLateRequests(bucket, wait);
    const first = this.#waiting.first?.item;
    if (!first) return;
    // An ordered message is not requeued, which would reset its attempts. The config's rules limit
    // how long it can wait here.
    if (!ordered && performance.now() + wait - first.since > THROTTLE_AFTER) {
      this.#throttleFor(wait, prefetchFor(bucket, timeout));
    }
    await sleep(Math.min(wait, RECHECK), first.context.inbound.stopping);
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

  /** Fails at once each request whose token would come after its deadline. */
  #expireLateRequests({ limit, per }: Bucket, wait: number): void {
    for (const { item: { context }, resolve } of this.#waiting) {
      if (Date.now() + wait < (context.deadline ?? Infinity)) {
        wait += per / limit;
        continue;
      }
      const text = `The rate limit allows no call for ${
        formatDuration(wait)
      }, which is past the caller's deadline`;
      // `after` tells the caller that the request never ran. A breaker's failed probe spends no
      // attempt, but it leaves its trace id.
      const hasRun = context.attempt > 1 || context.traceId !== undefined;
      const after = hasRun ? undefined : Math.ceil(wait);
      resolve({ kind: "failed", failure: { ...finalFailure("expired", text), after } });
    }
  }
}
