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
  type MessageContext,
  type Next,
  refusalOf,
  type Source,
  type Stage,
} from "./context.ts";
import { logAttempt, ownFailure } from "./report.ts";
import { wasServed } from "./served.ts";
import { settle } from "./settle.ts";
import { Batcher } from "./stages/batch.ts";
import type { Breaker } from "./stages/breaker.ts";
import { deduplicate } from "./stages/deduplicate.ts";
import { invoke } from "./stages/invoke.ts";
import type { RateLimiter } from "./stages/limit.ts";
import { Ordering } from "./stages/order.ts";
import { startTrace } from "./trace.ts";
import type { Version } from "./version.ts";

/** Takes one function's messages to their acks. It outlasts the function's versions and consumers. */
export class Dispatcher {
  /**
   * A prefetch holds one consumer to `concurrency`. But after a pause, an edit or a lost connection
   * an earlier consumer's calls may still be running, and they count too, as nested calls do.
   */
  readonly #slots: Semaphore;
  readonly #stages: Next;
  readonly #idle = new WaitQueue<void, void>();
  #inHand = 0;

  /** `draining` aborts when the host has begun to stop. */
  constructor(
    concurrency: () => number,
    breaker: Breaker,
    limiter: RateLimiter,
    draining: AbortSignal,
  ) {
    this.#slots = new Semaphore(concurrency);
    const stages: Stage[] = [
      new Ordering().stage,
      deduplicate,
      breaker.stage,
      limiter.stage,
      new Batcher(draining).stage,
    ];
    this.#stages = stages.reduceRight<Next>(
      (next, stage) => (context) => stage(context, next),
      invoke,
    );
  }

  get isIdle(): boolean {
    return this.#inHand === 0;
  }

  async idle(): Promise<void> {
    while (!this.isIdle) await this.#idle.wait();
  }

  /** Never rejects. */
  async dispatch(source: Source, current: () => Version): Promise<void> {
    const context = contextOf(source, current);
    if (!source.caller && wasServed(context, context.version.topology)) return source.ack();
    const { stats, settings: { ordered } } = context.version;
    let holdsSlot = false;
    this.#inHand++;
    stats.inFlight++;
    try {
      while (true) {
        holdsSlot ||= !!await this.#slots.acquire(source.caller?.waiting ?? source.stopping);
        let outcome: Outcome;
        try {
          outcome = await this.#attempt(context);
        } catch (error) {
          outcome = { kind: "failed", failure: ownFailure(error) };
        }
        context.duration = context.readyAt ? performance.now() - context.readyAt : 0;
        if (context.version.debug) logAttempt(context, outcome);
        const wait = await settle(context, outcome);
        // Code that is still running keeps its slot, its key's turn and its idempotency key.
        if (outcome.kind === "failed") await outcome.stopped;
        context.claim?.release(source.signal.aborted);
        if (wait === undefined) return;

        if (holdsSlot && !ordered) this.#slots.release();
        holdsSlot &&= ordered;
        await sleep(wait, source.stopping);
        // Start no attempt under a broker alarm, just as a retry that waits in the broker would
        // not.
        await source.session.unblocked(source.stopping);
      }
    } finally {
      context.lock?.then((release) => release?.());
      if (holdsSlot) this.#slots.release();
      if (!source.caller) free(source.message.body);
      stats.inFlight--;
      if (--this.#inHand === 0) this.#idle.resolveAll();
    }
  }

  #attempt(context: MessageContext): Outcome | Promise<Outcome> {
    context.claim = context.readyAt = context.trace = undefined;
    context.tripped = false;
    if (context.source.stopping.aborted) return { kind: "withdrawn" };
    context.version = context.current();
    context.trace = startTrace(context, context.version.settings);
    return refusalOf(context) ?? this.#stages(context);
  }
}

function contextOf(source: Source, current: () => Version): MessageContext {
  const version = current();
  const { queue, reply } = version.settings;
  const { message, fields, attempt, failingSince, traceId } = asFirstPublished(
    source.message,
    queue.name,
    source.session,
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
    source,
    request,
    deadline,
    version,
    current,
    duration: 0,
    waited: 0,
    trace: undefined,
    tripped: false,
    readyAt: undefined,
    claim: undefined,
  };
}
