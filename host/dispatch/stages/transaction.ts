// The host's side of `config.transaction`. The worker holds the transaction: see runtime/transaction/.

import { AGAIN, retry } from "../../async/retry.ts";
import { type Failure, isDropped, type Outcome } from "../../message/outcome.ts";
import type { JobOutcome } from "../../workers/worker.ts";
import type { MessageContext, Next, Stage } from "../context.ts";
import { jobOf } from "../job.ts";
import { dropIfExpired } from "../precheck.ts";
import { runUntil } from "./invoke.ts";

/** A function can break its own connection, so only this many losses in a row spend no attempt. */
const FREE_CUTS = 3;

/** How often an outage is logged for one function, in milliseconds. */
const LOG_EVERY = 60_000;

export class Transactions {
  #loggedAt = -Infinity;

  /**
   * Wraps the other stages. A failure does not prove that nothing was committed: the worker may have died
   * just after its COMMIT, or a redelivered request may have expired. So this asks the inbox.
   */
  readonly recovery: Stage = (context, next) =>
    context.version.settings.transaction ? this.#recover(context, next) : next(context);

  /** In place of `invoke`. */
  readonly stage: Stage = (context, next) =>
    context.current().settings.transaction
      ? this.#throughOutages(context, "transact")
      : next(context);

  async #recover(context: MessageContext, next: Next): Promise<Outcome> {
    let outcome = await next(context);
    if (outcome.kind === "failed" && mayHaveCommitted(context, outcome.failure)) {
      await outcome.stopped;
      const found = await this.#throughOutages(context, "recover");
      if (found.kind === "withdrawn") return found;
      // A dropped message leaves no dead letter, so the inbox must have said that it owes nothing.
      if (found.kind === "failed" && isDropped(outcome.failure)) return found;
      if (found.kind === "returned" && found.committed) {
        outcome = { kind: "returned", ...found.committed };
      }
    }
    context.committed ||= outcome.kind === "returned";
    return outcome;
  }

  /** While the database is down the message waits here, and so its backlog waits in the queue. */
  #throughOutages<Name extends "transact" | "recover">(
    context: MessageContext,
    method: Name,
  ): Promise<JobOutcome<Name>> {
    const { stopping, ackWindow } = context.inbound;
    const deadline = method === "recover" ? undefined : context.deadline;
    let cuts = 0;
    // A lookup belongs to a call that has started, so a stopping host still makes one try.
    const signal = method === "recover" ? context.inbound.signal : stopping;
    return retry<JobOutcome<Name>>(signal, async () => {
      const { pool, log, settings } = context.current();
      // An edit has taken the database away, so the message starts again as a plain one.
      if (!settings.transaction) return { kind: "withdrawn" };
      const dropped = method === "transact" && dropIfExpired(context);
      if (dropped) return dropped as JobOutcome<Name>;
      const job = { ...jobOf(context), method, deadline };
      const outcome = await runUntil(pool, job, ackWindow?.to) as JobOutcome;
      if (outcome.kind !== "failed" || !outcome.failure.outage) return outcome as JobOutcome<Name>;
      if (outcome.failure.outage === "cut" && ++cuts > FREE_CUTS) return outcome;
      if (stopping.aborted) return { kind: "withdrawn" };
      if (performance.now() - this.#loggedAt > LOG_EVERY) {
        this.#loggedAt = performance.now();
        const cause = outcome.failure.message;
        log.error("{cause}. Messages wait, and spend no attempt", {
          event: "database_down",
          cause,
        });
      }
      return AGAIN;
    }, { longest: 2000 }).catch((error) => {
      if (!signal.aborted) throw error;
      return { kind: "withdrawn" };
    });
  }
}

/** The function runs only if the inbox has no row, and what it throws is rolled back. */
function mayHaveCommitted({ readyAt }: MessageContext, { source, code, outage }: Failure): boolean {
  return readyAt === undefined || !(source === "function" || (code === "failed" && !outage));
}
