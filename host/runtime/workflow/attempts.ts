// The attempts that one pass makes at its steps, and the entries that they leave in the history.

import { waitBeforeAttempt } from "../../config/retry_policy.ts";
import type { Failure } from "../../message/outcome.ts";
import type { Operation } from "../../message/workflow/history.ts";
import { MAX_HISTORY } from "../../message/workflow/limits.ts";
import type { CallContext } from "../context.ts";
import type { Recorder } from "./recorder.ts";
import { type Attempted, attemptStep, mayHaveCommitted, recoverStep, type Step } from "./step.ts";

/** How long a step that has timed out may take to stop, before its worker is given up. */
const GRACE = 500;
/** The first and the longest wait for a database that is down. */
const OUTAGE_WAIT = { first: 1000, longest: 60_000 };

export interface Attempt {
  step: Step;
  number: number;
  /** When it began, in milliseconds since 1970. Unknown if an earlier pass made it. */
  since?: number;
  outcome: Attempted;
}

export class Attempts {
  /** Resolves for each step that has timed out, when its code has ended. */
  readonly runaways: Set<Promise<void>> = new Set();
  readonly #recorder: Recorder;
  readonly #context: CallContext;

  constructor(recorder: Recorder, context: CallContext) {
    this.#recorder = recorder;
    this.#context = context;
  }

  /** With `crash`, the attempt has been made already, and has ended in that failure. */
  async make(step: Step, crash: Failure | undefined): Promise<Attempt> {
    const number = this.#recorder.history.operations.get(step.id)?.retry?.attempt ?? 1;
    const since = crash ? undefined : Date.now();
    let outcome: Attempted = crash
      ? { kind: "failed", failure: crash }
      : await this.#run(step, number);
    if (mayHaveCommitted(step, outcome)) {
      outcome = await recoverStep(step, this.#context, this.#recorder) ?? outcome;
    }
    return { step, number, since, outcome };
  }

  /** Adds the step's result, its last failure or the time of its next attempt to the history. */
  record({ step, number, since, outcome }: Attempt): void {
    const { id: operation, retry, label } = step;
    const hasUndo = !!step.undo;
    const { history } = this.#recorder;
    if (outcome.kind === "returned") {
      const { reply: content, publications } = outcome.result;
      this.#recorder.add({ kind: "done", operation, undo: hasUndo, since }, {
        content,
        publications,
      });
      return;
    }
    const { failure, hadEffect } = outcome;
    const before = history.operations.get(operation);
    const now = Date.now();
    // A step can break its own connection, so a loss is free only if it is not the second in a row.
    const free = failure.outage === "down" ||
      (failure.outage === "cut" && before?.retry?.failure.outage !== "cut");
    const wait = history.bytes > MAX_HISTORY
      ? undefined
      : free
      ? outageWait(before)
      : waitBeforeAttempt(retry, failure, number, now - (before?.failingSince ?? now));
    const { code, stack, message } = failure;
    this.#context.log.warn(`Attempt ${number} at the ${label} failed (${code}): ${message}`, {
      event: "step_failed",
      runId: history.start!.id,
      stack,
    });
    this.#recorder.add(
      wait === undefined
        ? { kind: "failed", operation, failure, undo: hasUndo && hadEffect, since }
        : {
          kind: "retry",
          operation,
          failure: { ...failure, stack: undefined },
          attempt: number + Number(!free),
          until: now + wait,
          since,
        },
    );
  }

  async #run(step: Step, number: number): Promise<Attempted> {
    const run = attemptStep(step, number, this.#context, this.#recorder);
    const outcome = await run.outcome;
    if (outcome.kind === "returned") return outcome;
    // A step must overlap neither its next attempt nor an undo. If it will not stop, the pass ends,
    // and its worker is replaced.
    this.runaways.add(run.stopped);
    const grace = Promise.withResolvers<void>();
    const timer = setTimeout(grace.resolve, GRACE);
    await Promise.race([run.stopped.then(() => this.runaways.delete(run.stopped)), grace.promise]);
    clearTimeout(timer);
    return outcome;
  }
}

function outageWait(operation: Operation | undefined): number {
  const { until = 0, at = 0 } = operation?.retry ?? {};
  return Math.min(OUTAGE_WAIT.longest, Math.max(OUTAGE_WAIT.first, 2 * (until - at)));
}
