// A circuit breaker. After `breaker.after` failures in a row, a service that the function needs is
// assumed to be down. One message at a time is then let through as a probe, and a failed probe
// spends no attempt, so an outage of any length dead-letters nothing.

import { formatDuration } from "../../api/units.ts";
import { KeyedLock } from "../../async/keyed_lock.ts";
import { sleep } from "../../async/sleep.ts";
import { type Failure, finalFailure, type Outcome } from "../../message/outcome.ts";
import type { MessageContext, Next, Stage } from "../context.ts";
import { failureBeforeRun } from "../precheck.ts";
import type { Reasons } from "../reasons.ts";
import { whenStreaming } from "../streams/open_streams.ts";
import type { Version } from "../version.ts";

type State =
  | { kind: "closed"; failures: number }
  /** The times are by `performance.now()`. */
  | { kind: "tripped"; trippedAt: number; probeAt: number };

const NO_TIME = finalFailure(
  "expired",
  "The function's breaker is tripped, and its next try would be too late for the caller's deadline",
);

/** One function's breaker on one host. It outlasts the function's versions. */
export class Breaker {
  readonly #reasons: Reasons;
  /** A call may end under a version that has been replaced, whose settings no longer count. */
  readonly #latest: () => Version;
  /**
   * The running probe holds this lock. Waiters are served in order, so each `orderBy` key gets to
   * probe.
   */
  readonly #probing = new KeyedLock();
  #state: State = { kind: "closed", failures: 0 };
  /** Wakes the message that waits to be the probe. */
  #updated = new AbortController();

  constructor(reasons: Reasons, latest: () => Version) {
    this.#reasons = reasons;
    this.#latest = latest;
  }

  get isTripped(): boolean {
    return this.#state.kind === "tripped";
  }

  readonly stage: Stage = (context, next) => {
    if (!context.version.settings.breaker) return next(context);
    return this.isTripped ? this.#probe(context, next) : this.#run(context, next);
  };

  /** Call for each new version. */
  update(): void {
    const { breaker, ordered } = this.#latest().settings;
    if (!breaker) this.#state = { kind: "closed", failures: 0 };
    else if (this.#state.kind === "tripped") {
      this.#state.probeAt = Math.min(this.#state.probeAt, performance.now() + breaker.wait);
    }
    this.#updated.abort();
    this.#updated = new AbortController();
    // A failed ordered message stays unacked. With a prefetch of 1, no other key could ever probe.
    this.#reasons.limitPrefetch("tripped", this.isTripped && !ordered ? 1 : Infinity);
  }

  async #probe(context: MessageContext, next: Next): Promise<Outcome> {
    const { stopping } = context.inbound;
    const release = await this.#probing.acquire("", stopping);
    try {
      // Loop, because a call that began before the trip can fail meanwhile and move `probeAt`
      // later.
      for (let state; (state = this.#state).kind === "tripped" && !stopping.aborted;) {
        const wait = state.probeAt - performance.now();
        if (wait <= 0) break;
        // Under steady traffic the oldest request is always about to expire, so it would fail even
        // once the outage is over. The time that a probe must have grows with the outage, which
        // lets requests wait out a short one.
        const { timeout } = this.#latest().settings;
        const needed = Math.min(timeout, performance.now() - state.trippedAt);
        if (Date.now() + wait + needed > (context.deadline ?? Infinity)) {
          return { kind: "failed", failure: NO_TIME };
        }
        await sleep(wait, AbortSignal.any([stopping, this.#updated.signal]));
      }
      if (stopping.aborted) return { kind: "withdrawn" };
      if (!this.isTripped) release?.();
      // Count the wait at the breaker as a wait for the lock: see `startedLate` in decide.ts.
      context.orderLockAcquiredAt &&= Date.now();
      // A stream may never end, so its first value is the probe's success.
      whenStreaming(context).then(() => {
        this.#succeeded();
        release?.();
      });
      return failureBeforeRun(context) ?? await this.#run(context, next);
    } finally {
      release?.();
    }
  }

  async #run(context: MessageContext, next: Next): Promise<Outcome> {
    const outcome = await next(context);
    if (outcome.kind === "returned") this.#succeeded();
    if (outcome.kind === "failed" && !outcome.failure.permanent) {
      this.#failed(outcome.failure);
      context.tripped = this.isTripped;
    }
    return outcome;
  }

  #succeeded(): void {
    const wasTripped = this.isTripped;
    this.#state = { kind: "closed", failures: 0 };
    if (!wasTripped) return;
    this.#latest().log.info("A call has succeeded. Back to full speed", { event: "untripped" });
    this.update();
  }

  #failed({ code, message }: Failure): void {
    const { settings: { breaker }, log } = this.#latest();
    const state = this.#state;
    if (!breaker) return;
    const now = performance.now();
    if (state.kind === "tripped") return void (state.probeAt = now + breaker.wait);
    if (++state.failures < breaker.after) return;
    this.#state = { kind: "tripped", trippedAt: now, probeAt: now + breaker.wait };
    log.error(
      "The breaker has tripped after {failures} failures in a row ({code}): {cause}. " +
        "Trying one message every {wait}",
      {
        event: "tripped",
        failures: state.failures,
        code,
        cause: message,
        wait: formatDuration(breaker.wait),
      },
    );
    this.update();
  }
}
