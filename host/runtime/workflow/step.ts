// One attempt at a step or an undo.

import { AsyncLocalStorage } from "node:async_hooks";
import type { Context, StepContext } from "../../api/context.ts";
import { Refusal } from "../../api/errors.ts";
import type { Pool, Transaction } from "../../api/transaction.ts";
import { formatDuration, formatSize } from "../../api/units.ts";
import { INBOX_TTL, type RetryPolicy } from "../../config/settings.ts";
import { encodeBody } from "../../message/body/mod.ts";
import { type Failure, retryableFailure } from "../../message/outcome.ts";
import type { Result } from "../../message/result.ts";
import { sizeOf } from "../../message/workflow/entry.ts";
import { MAX_HISTORY, MAX_VALUE } from "../../message/workflow/limits.ts";
import type { CallContext } from "../context.ts";
import { failureOf } from "../failure.ts";
import { runOnce } from "../transaction/inbox.ts";
import type { Recorder } from "./recorder.ts";

export interface Step {
  id: string;
  /** For errors, such as `step "charge"`. */
  label: string;
  run(context: StepContext): unknown;
  retry: RetryPolicy;
  timeout: number;
  transaction?: Pool;
  hasUndo: boolean;
}

export type Attempted =
  | { kind: "returned"; result: Result }
  /** `hadEffect`: the step's code succeeded, and its result could not be recorded. */
  | { kind: "failed"; failure: Failure; hadEffect?: boolean };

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
    const inboxKey = { key, digest: "", sender: "", ttl: INBOX_TTL };
    return (await runOnce(pool, inboxKey, context, run)).result;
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
