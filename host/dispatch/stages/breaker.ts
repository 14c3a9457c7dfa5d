// A circuit breaker. After `breaker.after` failures in a row, a service that the function needs is
// assumed to be down. One message at a time is then let through as a probe, and a failed probe
// spends no attempt, so an outage of any length dead-letters nothing.

import { formatDuration } from "../../api/units.ts";
import { KeyedLock } from "../../async/keyed_lock.ts";
import { sleep } from "../../async/sleep.ts";
import type { Failure, Outcome } from "../../message/outcome.ts";
import type { MessageContext, Next, Stage } from "../context.ts";
import { failureBeforeRun } from "../precheck.ts";
import type { Reasons } from "../reasons.ts";
import type { Version } from "../version.ts";

type State =
  | { kind: "closed"; failures: number }
  /** `probeAt` is by `performance.now()`. */
  | { kind: "tripped"; probeAt: number; resumed: AbortController };

/** One function's breaker on one host. It outlasts the function's versions. */
export class Breaker {
  readonly #reasons: Reasons;
  /**
   * The running probe holds this lock. Waiters are served in order, so each `orderBy` key gets to
   * probe.
   */
  readonly #probing = new KeyedLock();
  #state: State = { kind: "closed", failures: 0 };

  constructor(reasons: Reasons) {
    this.#reasons = reasons;
  }

  get isTripped(): boolean {
    return this.#state.kind === "tripped";
  }

  readonly stage: Stage = (context, next) => {
    if (!context.version.settings.breaker) return next(context);
    return this.isTripped ? this.#probe(context, next) : this.#run(context, next);
  };

  /** Call for each new version. */
  update({ settings }: Version): void {
    if (!settings.breaker) this.#close();
    // A failed ordered message stays unacked. With a prefetch of 1, no other key could ever probe.
    this.#reasons.limitPrefetch("tripped", this.isTripped && !settings.ordered ? 1 : Infinity);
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
        await sleep(wait, AbortSignal.any([stopping, state.resumed.signal]));
      }
      if (stopping.aborted) return { kind: "withdrawn" };
      if (!this.isTripped) release?.();
      // Count the wait at the breaker as a wait for the lock: see `startedLate` in decide.ts.
      context.orderLockAcquiredAt &&= Date.now();
      return failureBeforeRun(context) ?? await this.#run(context, next);
    } finally {
      release?.();
    }
  }

  async #run(context: MessageContext, next: Next): Promise<Outcome> {
    const outcome = await next(context);
    const version = context.current();
    if (outcome.kind === "returned") this.#succeeded(version);
    if (outcome.kind === "failed" && !outcome.failure.permanent) {
      this.#failed(version, outcome.failure);
      context.tripped = this.isTripped;
    }
    return outcome;
  }

  #succeeded(version: Version): void {
    const wasTripped = this.isTripped;
    this.#close();
    if (!wasTripped) return;
    version.log.info("A call has succeeded. Back to full speed", { event: "untripped" });
    this.update(version);
  }

  #failed(version: Version, { code, message }: Failure): void {
    const { settings: { breaker }, log } = version;
    const state = this.#state;
    if (!breaker) return;
    const probeAt = performance.now() + breaker.wait;
    if (state.kind === "tripped") return void (state.probeAt = probeAt);
    if (++state.failures < breaker.after) return;
    this.#state = { kind: "tripped", probeAt, resumed: new AbortController() };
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
    this.update(version);
  }

  #close(): void {
    if (this.#state.kind === "tripped") this.#state.resumed.abort();
    this.#state = { kind: "closed", failures: 0 };
  }
}
