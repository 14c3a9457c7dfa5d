// One attempt at a step or an undo.

import { AsyncLocalStorage } from "node:async_hooks";
import type { Context, StepContext } from "../../api/context.ts";
import { Outage, Refusal } from "../../api/errors.ts";
import type { Pool, Transaction } from "../../api/transaction.ts";
import { formatDuration, formatSize } from "../../api/units.ts";
import { sleep } from "../../async/sleep.ts";
import { INBOX_TTL, type RetryPolicy } from "../../config/settings.ts";
import { encodeBody } from "../../message/body/mod.ts";
import { type Failure, retryableFailure } from "../../message/outcome.ts";
import type { Result } from "../../message/result.ts";
import { sizeOf } from "../../message/workflow/entry.ts";
import { MAX_HISTORY, MAX_VALUE } from "../../message/workflow/limits.ts";
import type { CallContext } from "../context.ts";
import { failureOf } from "../failure.ts";
import { lookUp, runOnce } from "../transaction/inbox.ts";
import type { InboxKey } from "../transaction/inbox_sql.ts";
import type { Recorder } from "./recorder.ts";

export interface Step {
  id: string;
  /** For errors, such as `step "charge"`. */
  label: string;
  run(context: StepContext): unknown;
  retry: RetryPolicy;
  timeout: number;
  transaction?: Pool;
  /** Gives the step that undoes this one, which had `result`. */
  undo?(result: unknown): Step;
  /**
   * Its start is recorded, and a run that closes first gives it an outcome. Its undo needs that, and
   * so do the publications that its transaction may have committed.
   */
  mustConclude: boolean;
}

export type Attempted =
  | { kind: "returned"; result: Result }
  /** `hadEffect`: the step's code succeeded, and its result could not be recorded. */
  | { kind: "failed"; failure: Failure; hadEffect?: boolean };

/** The time between lookups in a database that is down, in milliseconds. */
const LOOKUP_WAIT = 500;

/** The context of the step whose code is running, if any is. */
export const runningStep: AsyncLocalStorage<Context> = new AsyncLocalStorage();

/** `outcome` resolves by the step's timeout, and `stopped` when its code has ended. */
export function attemptStep(
  step: Step,
  attempt: number,
  pass: CallContext,
  recorder: Recorder,
): { outcome: Promise<Attempted>; stopped: Promise<void> } {
  const { timeout, transaction } = step;
  const key = recorder.keyOf(step.id);
  const outcome = Promise.withResolvers<Attempted>();
  let timer: ReturnType<typeof setTimeout> | undefined;
  const startTimer = (): void => {
    clearTimeout(timer);
    recorder.allowTime(timeout);
    timer = setTimeout(() => {
      const message = `The ${step.label} ran past its timeout of ${formatDuration(timeout)}`;
      outcome.resolve({ kind: "failed", failure: retryableFailure("timeout", message) });
      context.abort(new DOMException(message, "TimeoutError"));
      context.close();
    }, timeout);
  };
  const context = pass.forPart(attempt, { timeout, extend: startTimer });
  let returned = false;

  const run = async (tx?: Transaction): Promise<Result> => {
    context.extras = { key, tx };
    const ctx = context.toCtx() as Context & StepContext;
    const value = await runningStep.run(ctx, () => step.run(ctx));
    returned = true;
    return recordable(step, value, context, recorder);
  };
  const runInTransaction = async (pool: Pool): Promise<Result> => {
    return (await runOnce(pool, inboxKeyOf(key), context, run)).result;
  };

  startTimer();
  const stopped = (transaction ? runInTransaction(transaction) : run()).then(
    (result) => outcome.resolve({ kind: "returned", result }),
    (thrown) => {
      const failure = pass.maskFailure(failureOf(thrown));
      outcome.resolve({ kind: "failed", failure, hadEffect: returned && !transaction });
    },
  ).finally(() => {
    clearTimeout(timer);
    context.close();
  });
  return { outcome: outcome.promise, stopped };
}

/** A timeout, a crash or a lost connection can come just after the COMMIT. */
export function mayHaveCommitted({ transaction }: Step, outcome: Attempted): boolean {
  if (!transaction || outcome.kind === "returned") return false;
  const { code, outage, source } = outcome.failure;
  return outage === "cut" || (code !== "failed" && source !== "function");
}

/**
 * What a step's transaction has committed, if it has. This waits out an outage of the database,
 * since a step that passed for failed would never be undone.
 */
export async function recoverStep(
  { id, timeout, transaction }: Step,
  pass: CallContext,
  recorder: Recorder,
): Promise<Attempted | undefined> {
  const extend = (): void => recorder.allowTime(timeout);
  const context = pass.forPart(1, { timeout, extend });
  for (let failures = 0; !pass.signal.aborted; failures++) {
    try {
      extend();
      const found = await lookUp(transaction!, inboxKeyOf(recorder.keyOf(id)), context);
      context.close();
      return found && { kind: "returned", result: found.result };
    } catch (error) {
      if (!(error instanceof Outage)) break;
      if (failures === 0) {
        pass.log.error(`${error.message}. The run waits`, { event: "database_down" });
      }
      await sleep(LOOKUP_WAIT, pass.signal);
    }
  }
  context.close();
}

function inboxKeyOf(key: string): InboxKey {
  return { key, digest: "", sender: "", ttl: INBOX_TTL };
}

function recordable(step: Step, value: unknown, context: CallContext, recorder: Recorder): Result {
  try {
    const { body, contentType } = encodeBody(value, { json: true, maxBody: MAX_VALUE });
    const { reply, publications } = context.resultWith({ body, properties: { contentType } });
    requireRoom(recorder, sizeOf({ content: reply, publications }));
    return { reply, publications };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const cause = error.message.includes("maxBody")
      ? `It is over the limit of ${formatSize(MAX_VALUE)}`
      : error.message;
    throw new Refusal(error.code, `The result of the ${step.label} cannot be recorded. ${cause}`);
  }
}

export function requireRoom({ history }: Recorder, bytes: number): void {
  if (bytes === 0 || history.bytes + bytes <= MAX_HISTORY) return;
  throw new Refusal("too_large", `A run may record ${formatSize(MAX_HISTORY)} in all`);
}
