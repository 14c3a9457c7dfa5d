// `ctx.step`, `ctx.sleep`, `ctx.waitFor` and `ctx.invoke`: their options, and what their outcomes mean.

import { CallError } from "../../api/call_error.ts";
import type { Config } from "../../api/config.ts";
import type { StepContext, StepOptions, WorkflowMembers } from "../../api/context.ts";
import { PermanentError, Refusal } from "../../api/errors.ts";
import type { CallOptions, Target } from "../../api/message.ts";
import { type Duration, requireDuration } from "../../api/units.ts";
import { isPool } from "../../config/portable.ts";
import { retryPolicyOf } from "../../config/retry_policy.ts";
import type { Failure } from "../../message/outcome.ts";
import { checkBodyMode, refuseUnknown, toPublication } from "../../message/outgoing.ts";
import { resultOf } from "../../message/read_reply.ts";
import {
  type Entry,
  NO_CONTENT,
  type OperationId,
  operationId,
  type OperationType,
  partsOf,
  replyKey,
  sizeOf,
  valueIn,
} from "../../message/workflow/entry.ts";
import type { Operation } from "../../message/workflow/history.ts";
import { MAX_OPERATIONS, MAX_VALUE } from "../../message/workflow/limits.ts";
import { requireName } from "../../message/notification.ts";
import type { Recorder } from "./recorder.ts";
import type { Scheduler, Wait } from "./scheduler.ts";
import { requireRoom, runningStep, type Step } from "./step.ts";

const MAX_TIMEOUT = 864e5;

export class Operations {
  /** The steps that the code has asked for and that `mustConclude`. */
  readonly steps: Map<OperationId, Step> = new Map();
  /** For each error that an operation has thrown at the code, where it came from. */
  readonly causes: WeakMap<object, { id: OperationId; failure?: Failure }> = new WeakMap();
  readonly #scheduler: Scheduler;
  readonly #recorder: Recorder;
  readonly #defaults: { retry: Config["retry"]; timeout: number; maxBody: number };
  readonly #counts = new Map<string, number>();
  #total = 0;

  constructor(
    scheduler: Scheduler,
    recorder: Recorder,
    defaults: { retry: Config["retry"]; timeout: number; maxBody: number },
  ) {
    this.#scheduler = scheduler;
    this.#recorder = recorder;
    this.#defaults = defaults;
  }

  readonly members: Omit<WorkflowMembers, "runId"> = {
    step: (name, run, options = {}) => this.#step(name, run, options) as Promise<never>,
    sleep: (name, duration) => this.#sleep(name, duration),
    waitFor: (event, options = {}) => this.#waitFor(event, options) as Promise<never>,
    invoke: (name, target, value, options = {}) =>
      this.#invoke(name, target, value, options) as Promise<never>,
  };

  /** A step with the function's own `retry` and `timeout`, except where `options` has others. */
  stepOf(id: OperationId, run: Step["run"], options: StepOptions<never> = {}): Step {
    const { type, count, name } = partsOf(id);
    const { retry = this.#defaults.retry, timeout = this.#defaults.timeout, transaction } = options;
    const undo = type === "step" ? options.undo : undefined;
    return {
      id,
      label: `${type} ${JSON.stringify(name)}`,
      run,
      retry: retryPolicyOf(retry),
      timeout: Math.min(MAX_TIMEOUT, requireDuration("timeout", timeout)),
      transaction,
      undo: undo && ((result) => {
        const runUndo = async (context: StepContext): Promise<void> =>
          void await undo(result as never, context);
        return this.stepOf(operationId("undo", count, name), runUndo, options);
      }),
      mustConclude: type === "step" && !!(undo || transaction),
    };
  }

  /** What a step has returned, read from its entry, so that it is the same in every pass. */
  readonly resultOf = ({ id, outcome }: Operation): unknown => {
    if (outcome?.kind === "done") return valueIn(outcome.content);
    const { failure } = outcome as Entry & { kind: "failed" };
    const { code, message, stack, permanent } = failure;
    const error = permanent ? new PermanentError(message) : new Error(message);
    this.causes.set(error, { id, failure });
    throw Object.assign(error, { code, stack: stack ?? `${error.name}: ${message}` });
  };

  #step(
    name: string,
    run: (context: StepContext) => unknown,
    options: StepOptions<never>,
  ): Promise<unknown> {
    const id = this.#idOf("step", name);
    refuseUnknown(options, ["undo", "retry", "timeout", "transaction"], "ctx.step has no option");
    const { undo, transaction } = options;
    if (typeof run !== "function" || (undo !== undefined && typeof undo !== "function")) {
      throw new TypeError('A step and its undo must be functions, as in ctx.step("a", () => a())');
    }
    if (transaction !== undefined && !isPool(transaction)) {
      throw new TypeError("A step's transaction must be a Pool of the package pg");
    }
    const step = this.stepOf(id, run, options);
    if (step.mustConclude) this.steps.set(id, step);
    return this.#scheduler.ask(step, this.resultOf);
  }

  #sleep(name: string, duration: Duration): Promise<void> {
    const id = this.#idOf("sleep", name);
    const until = this.#begin(id, requireDuration("A sleep's duration", duration))!;
    const next: Wait["next"] = () => ({ at: until, record: { kind: "done", operation: id } });
    return this.#scheduler.ask({ id, next }, () => {});
  }

  #waitFor(event: string, options: { timeout?: Duration }): Promise<unknown> {
    const id = this.#idOf("waitFor", event);
    refuseUnknown(options, ["timeout"], "ctx.waitFor has no option");
    const { history } = this.#recorder;
    const until = this.#begin(id, timeoutIn(options));
    const wait = waitForEntry(id, until, () => history.nextEvent(partsOf(id).name));
    return this.#scheduler.ask(
      wait,
      ({ outcome }) =>
        outcome?.kind === "done" ? { value: valueIn(history.valueOf(outcome)) } : undefined,
    );
  }

  #invoke(name: string, target: Target, value: unknown, options: CallOptions): Promise<unknown> {
    const id = this.#idOf("invoke", name);
    const { history } = this.#recorder;
    const { timeout: _, body, ...others } = options;
    checkBodyMode(body);
    const token = history.operations.get(id)?.began?.token ?? this.#recorder.keyOf(id);
    const until = this.#begin(id, timeoutIn(options), () => {
      const { maxBody } = this.#defaults;
      const publications = [toPublication(target, value, { messageId: token, ...others }, maxBody)];
      requireRoom(this.#recorder, sizeOf({ content: NO_CONTENT, publications }));
      return { token, publications };
    });
    const wait = waitForEntry(id, until, () => history.received(replyKey(token)));
    return this.#scheduler.ask(wait, ({ outcome }) => {
      try {
        if (outcome?.kind === "done") return resultOf(history.valueOf(outcome), MAX_VALUE, body);
        throw new CallError(
          "timeout",
          `No reply to the invoke ${JSON.stringify(name)} came in time`,
        );
      } catch (error) {
        this.causes.set(error as object, { id });
        throw error;
      }
    });
  }

  #idOf(type: OperationType, given: unknown): OperationId {
    if (runningStep.getStore()) {
      throw new PermanentError(
        `ctx.${type} cannot be used inside a step, since a recorded step's code does not run again`,
      );
    }
    const name = requireName(`The name in ctx.${type}`, given);
    if (++this.#total > MAX_OPERATIONS) {
      const rule = `${MAX_OPERATIONS} steps, sleeps, waits and invokes`;
      throw new Refusal("too_large", `A run may have ${rule}. Let it start another run to go on`);
    }
    const count = (this.#counts.get(`${type} ${name}`) ?? 0) + 1;
    this.#counts.set(`${type} ${name}`, count);
    return operationId(type, count, name);
  }

  /** Records that a wait has begun, unless an earlier pass has. Gives the time at which it is over. */
  #begin(
    operation: OperationId,
    duration: number | undefined,
    request?: () => Pick<Entry, "publications"> & { token: string },
  ): number | undefined {
    const { operations, closing, cancelled } = this.#recorder.history;
    const known = operations.get(operation);
    if (known || closing || cancelled) return known?.began?.until;
    const until = duration === undefined ? undefined : Date.now() + duration;
    const { token, publications } = request?.() ?? {};
    this.#recorder.add({ kind: "began", operation, until, token }, { publications });
    return until;
  }
}

/** An entry that came after `until` does not count, however late the run looks at it. */
function waitForEntry(
  id: OperationId,
  until: number | undefined,
  find: () => Entry | undefined,
): Wait {
  const next: Wait["next"] = () => {
    const entry = find();
    if (entry && entry.at <= (until ?? Infinity)) {
      return { at: entry.at, record: { kind: "done", operation: id, from: entry.key } };
    }
    return until === undefined
      ? undefined
      : { at: until, record: { kind: "timed_out", operation: id } };
  };
  return { id, next };
}

function timeoutIn({ timeout }: { timeout?: Duration }): number | undefined {
  return timeout === undefined ? undefined : requireDuration("timeout", timeout);
}
