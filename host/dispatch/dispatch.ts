// The path of a message: delivery -> stages -> outcome -> decide -> effects -> settle -> ack.

import { Semaphore } from "../async/semaphore.ts";
import { sleep } from "../async/sleep.ts";
import { WaitQueue } from "../async/wait_queue.ts";
import { asFirstPublished } from "../broker/publish/copy.ts";
import { free } from "../message/bytes.ts";
import { isRequest } from "../message/message.ts";
import type { Outcome } from "../message/outcome.ts";
import {
  deadlineIn,
  type Inbound,
  type MessageContext,
  type Next,
  type OpenStreams,
  type Stage,
} from "./context.ts";
import { dropIfExpired, failureBeforeRun, waitBeforeRun } from "./precheck.ts";
import { hostFailure, logAttempt } from "./report.ts";
import { alreadyRanLocally } from "./served.ts";
import { settle } from "./settle.ts";
import { Batcher } from "./stages/batch.ts";
import type { Breaker } from "./stages/breaker.ts";
import { deduplicate } from "./stages/deduplicate.ts";
import { invoke } from "./stages/invoke.ts";
import type { RateLimiter } from "./stages/limit.ts";
import { Ordering } from "./stages/order.ts";
import { Transactions } from "./stages/transaction.ts";
import { workflow } from "./stages/workflow.ts";
import { acquireUnlessBehindStreams } from "./streams/open_streams.ts";
import { withTerms } from "./terms.ts";
import { startTrace } from "./trace.ts";
import type { Version } from "./version.ts";

/** Takes one function's messages to their acks. It outlasts the function's versions and consumers. */
export class Dispatcher {
  /**
   * Enforces `concurrency`. The prefetch alone cannot: local calls have none, and after a pause, an
   * edit or a lost connection an earlier consumer's calls may still be running.
   */
  readonly #slots: Semaphore;
  readonly #latest: () => Version;
  readonly #stages: Next;
  readonly #idle = new WaitQueue<void, void>();
  readonly #streams: OpenStreams = { count: 0 };
  #inFlight = 0;

  /** `draining` aborts when the host has begun to stop. */
  constructor(
    latest: () => Version,
    breaker: Breaker,
    limiter: RateLimiter,
    draining: AbortSignal,
  ) {
    this.#latest = latest;
    this.#slots = new Semaphore(() => latest().settings.concurrency);
    const transactions = new Transactions();
    const stages: Stage[] = [
      workflow,
      transactions.recovery,
      (context, next) => failureBeforeRun(context) ?? next(context),
      new Ordering().stage,
      deduplicate,
      breaker.stage,
      limiter.stage,
      (context, next) => dropIfExpired(context) ?? next(context),
      new Batcher(draining).stage,
      transactions.stage,
    ];
    this.#stages = stages.reduceRight<Next>(
      (next, stage) => (context) => stage(context, next),
      invoke,
    );
  }

  get isIdle(): boolean {
    return this.#inFlight === 0;
  }

  async idle(): Promise<void> {
    while (!this.isIdle) await this.#idle.wait();
  }

  /** Never rejects. */
  async dispatch(inbound: Inbound, current: () => Version): Promise<void> {
    const context = contextOf(inbound, current, this.#latest, this.#streams);
    if (!inbound.caller && alreadyRanLocally(context, context.version.topology)) {
      return inbound.ack();
    }
    const { stats, settings: { ordered } } = context.version;
    let holdsSlot = false;
    this.#inFlight++;
    stats.inFlight++;
    try {
      while (true) {
        // An ordered message keeps its place, and a local call has no queue to go back to.
        const mustWait = !this.#slots.hasRoom;
        const mayGiveUp = mustWait && !ordered && !inbound.caller;
        holdsSlot ||= !!await (mayGiveUp
          ? acquireUnlessBehindStreams(this.#slots, context)
          : this.#slots.acquire(mustWait && inbound.caller?.stopWaiting || inbound.stopping));
        let outcome: Outcome;
        try {
          outcome = mayGiveUp && !holdsSlot && !inbound.stopping.aborted
            ? failureBeforeRun(context) ?? { kind: "withdrawn" }
            : await this.#attempt(context);
        } catch (error) {
          outcome = { kind: "failed", failure: hostFailure(error) };
        }
        context.nestedStreams?.closeAll();
        context.nestedStreams = undefined;
        context.duration = context.readyAt ? performance.now() - context.readyAt : 0;
        if (context.version.debug) {
          logAttempt(context, outcome);
        }
        const retryDelay = await settle(context, outcome);
        // A call that timed out may still be running. Until it ends, keep the slot, the `orderBy`
        // lock and the idempotency claim.
        if (outcome.kind === "failed") {
          await outcome.stopped;
        }
        context.claim?.release(inbound.signal.aborted);
        if (retryDelay === undefined) {
          return;
        }

        if (holdsSlot && !ordered) {
          this.#slots.release();
        }
        holdsSlot &&= ordered;
        await sleep(retryDelay, inbound.stopping);
        // Wait out a broker alarm, which would also hold up a retry that went through a delay
        // queue.
        await inbound.session.unblocked(inbound.stopping);
      }
    } finally {
      // An `onFailure` hook may have opened these.
      context.nestedStreams?.closeAll();
      if (context.stream) {
        this.#streams.count--;
        await context.stream.close();
      }
      context.lock?.then((release) => release?.());
      if (holdsSlot) this.#slots.release();
      if (!inbound.caller) free(inbound.message.body);
      stats.inFlight--;
      if (--this.#inFlight === 0) this.#idle.resolveAll();
    }
  }

  #attempt(context: MessageContext): Outcome | Promise<Outcome> {
    context.claim = context.readyAt = context.trace = undefined;
    context.tripped = false;
    if (context.inbound.stopping.aborted) return { kind: "withdrawn" };
    context.version = context.current();
    const wait = waitBeforeRun(context);
    if (wait > 0) return { kind: "withdrawn", wait };
    context.trace = startTrace(context, context.version.settings);
    return this.#stages(context);
  }
}

function contextOf(
  inbound: Inbound,
  current: () => Version,
  latest: () => Version,
  openStreams: OpenStreams,
): MessageContext {
  const version = current();
  const { queue, reply } = version.settings;
  const { message, fields, attempt, failingSince, traceId, terms } = withTerms(
    asFirstPublished(inbound.message, queue.name, inbound.session),
    version.settings,
  );
  const request = isRequest(message, reply);
  // An event has no caller, whatever headers were copied onto it.
  const deadline = request && fields.length > 0 ? deadlineIn(fields) : undefined;
  return {
    message,
    fields,
    attempt,
    failingSince,
    traceId,
    inbound,
    // A workflow keeps only a request's message, and needs this one for its follow-up, reply or not.
    request: request || !!terms,
    terms,
    deadline,
    version,
    current,
    latest,
    openStreams,
    duration: 0,
    waited: 0,
    trace: undefined,
    tripped: false,
    readyAt: undefined,
    claim: undefined,
  };
}
