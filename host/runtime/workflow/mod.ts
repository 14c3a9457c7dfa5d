// A workflow in its worker. `admit` decides whether a message starts a run. Each `pass` runs the
// function from the top, for as far as it can go.

import type { Context } from "../../api/context.ts";
import { PermanentError, Refusal } from "../../api/errors.ts";
import type { FunctionModule } from "../../config/exports.ts";
import type { Limits } from "../../ipc/load.ts";
import type { ResultOf } from "../../ipc/methods.ts";
import type { Task } from "../../ipc/task.ts";
import type { Admission } from "../../ipc/workflow.ts";
import { encodeBody } from "../../message/body/mod.ts";
import { parseJson } from "../../message/body/parse_json.ts";
import { readable } from "../../message/bytes.ts";
import type { Content } from "../../message/message.ts";
import { type Failure, finalFailure } from "../../message/outcome.ts";
import {
  NO_CONTENT,
  type OperationId,
  operationId,
  partsOf,
  undoOf,
} from "../../message/workflow/entry.ts";
import { MAX_VALUE } from "../../message/workflow/limits.ts";
import { requireName } from "../../message/notification.ts";
import type { CallContext } from "../context.ts";
import { failureOf } from "../failure.ts";
import { handlerFor, throughMiddleware } from "../handlers.ts";
import { inputOf, replyOf } from "../invoke.ts";
import { keyOfMessage } from "../keys.ts";
import { errorOf } from "../on_failure.ts";
import { Operations } from "./operations.ts";
import { Recorder } from "./recorder.ts";
import { type Ending, Scheduler } from "./scheduler.ts";
import { runningStep, type Step } from "./step.ts";

type Arguments = [module: FunctionModule, task: Task, context: CallContext, limits: Limits];

const CANCELLED: Failure = {
  ...finalFailure("failed", "The run was cancelled"),
  code: "cancelled",
};

/** How often a run tries again while its input does not fit the code, in milliseconds. */
const STALLED_WAIT = 60_000;

/** How long a step that has timed out may hold the pass open, in milliseconds. */
const LAST_CHANCE = 500;

/**
 * Middleware runs here and not in each pass, since a caller's credentials may expire long before
 * the run ends. What it leaves in `ctx.state` is kept with the run.
 */
export async function admit(...[module, task, context, limits]: Arguments): Promise<Admission> {
  const input = await inputOf(module, task, context, limits);
  handlerFor(module, task, context);
  let run: Admission["run"];
  const result = await throughMiddleware(module, input, context.toCtx(), async () => {
    const { id: idOf } = Object(module.config?.workflow);
    const id = await keyOfMessage("workflow", "workflow.id", idOf, () => input, task, context);
    run = { id: requireName("A run's id", id), state: stateOf(context) };
  });
  const reply = run ? NO_CONTENT : await replyOf(module, task, context, limits, result);
  return { ...context.resultWith(reply), run };
}

export async function pass(
  ...[module, task, context, limits]: Arguments
): Promise<ResultOf<"pass">> {
  const recorder = new Recorder(context);
  const { history } = recorder;
  await recorder.sync();
  if (history.end) return {};
  let scheduler = new Scheduler(recorder, context);
  const operations = new Operations(scheduler, recorder, {
    ...limits,
    retry: module.config?.retry,
  });
  const runId = history.start!.id;
  Object.assign(context.state, parseJson(history.start!.state));
  context.extras = { runId, ...operations.members, ...sendersOf(context) };
  let input: unknown;
  try {
    input = await inputOf(module, task, context, limits);
    const [handler, ctx] = [handlerFor(module, task, context), context.toCtx()];
    scheduler.begin(async () => replyOf(module, task, context, limits, await handler(input, ctx)));
  } catch (thrown) {
    // The run was admitted with this input, so an edit is at fault, and the next may mend it.
    if (!history.cancelled) return await stall(context, recorder, failureOf(thrown));
    scheduler.begin(() => {});
  }

  let ending: Ending = { kind: "halted" };
  let isFaithful = true;
  if (history.closing) {
    const last = history.toUnwind.reduce((max, id) => Math.max(max, history.startOrderOf(id)), 0);
    isFaithful = await scheduler.replay(last, canUnwind(recorder, operations));
  } else ending = await scheduler.run(() => history.cancelled);

  if (ending.kind === "returned" && !history.cancelled) {
    const { reply: content, publications } = context.resultWith(ending.value as Content);
    recorder.add({ kind: "end", state: "done" }, { content, publications });
  } else if (ending.kind !== "suspended") {
    if (!history.closing) {
      close(ending, recorder, scheduler, operations);
      // The code has stopped short of an undo, as at a step that an edit added. A replay gets past that.
      if (!canUnwind(recorder, operations)()) {
        await recorder.sync({ wakeAt: Date.now(), invokes: [], waiting: [] });
        return {};
      }
    }
    const { state, failure } = history.closing!;
    scheduler = new Scheduler(recorder, context);
    scheduler.begin(async () => {
      const steps = history.inDoubt.map((id) => conclusionOf(id, operations, isFaithful));
      await Promise.all(steps.map((step) => scheduler.ask(step, () => {})));
      await undoAll(module, input, recorder, scheduler, operations);
    });
    ending = await scheduler.run(() => false);
    if (ending.kind === "threw") throw ending.thrown;
    if (ending.kind !== "suspended") recorder.add({ kind: "end", state, failure });
  }
  await recorder.sync(ending.kind === "suspended" ? ending.suspension : undefined);
  if (scheduler.attempts.runaways.size > 0) {
    // The pass then times out, and the host replaces this worker before the run goes on.
    context.extend(LAST_CHANCE);
    await Promise.all(scheduler.attempts.runaways);
  }
  return {};
}

async function stall(
  { log }: CallContext,
  recorder: Recorder,
  { message }: Failure,
): Promise<ResultOf<"pass">> {
  const runId = recorder.history.start!.id;
  log.error(`The run ${runId} cannot go on with this code, and waits. ${message}`, {
    event: "run_stalled",
    runId,
  });
  await recorder.sync({ wakeAt: Date.now() + STALLED_WAIT, invokes: [], waiting: [] });
  return {};
}

/** Gives a test of whether the code has reached every step that must be concluded or undone. */
function canUnwind({ history }: Recorder, { steps }: Operations): () => boolean {
  const { toUnwind } = history;
  return () => toUnwind.every((id) => steps.has(id));
}

/** Records why the run goes no further. From here on, no edit can turn it into a success. */
function close(
  ending: Ending,
  recorder: Recorder,
  { unhandled, abandonedBy }: Scheduler,
  { causes }: Operations,
): void {
  if (ending.kind !== "threw") {
    return recorder.add({ kind: "closing", state: "cancelled", failure: CANCELLED, redo: [] });
  }
  const failure = causes.get(Object(ending.thrown))?.failure ?? failureOf(ending.thrown);
  const failed = [
    ...unhandled,
    ...chainOf(ending.thrown).flatMap((one) => causes.get(one)?.id ?? []),
  ];
  // The code hears of only the first failure in a `Promise.all`, and one retry is to mend them all.
  const others = failed.flatMap((id) => abandonedBy.get(id) ?? []).filter((id) =>
    ["step", "invoke"].includes(partsOf(id).type) &&
    recorder.history.operations.get(id)?.outcome?.kind !== "done"
  );
  const redo = [...new Set([...failed, ...others, ...recorder.history.inDoubt])];
  recorder.add({ kind: "closing", state: "failed", failure, redo });
}

/** An error, its `cause`, that one's `cause` and so on. */
function chainOf(thrown: unknown): Error[] {
  const chain = new Set<Error>();
  for (let one = thrown; one instanceof Error && !chain.has(one); one = one.cause) chain.add(one);
  return [...chain];
}

/**
 * What to run for a step that is in doubt. Its code must not act on values that a replay has made up.
 * Then only an inbox can tell what it did, and without one its undo fails, for someone to look at.
 */
function conclusionOf(id: OperationId, operations: Operations, isFaithful: boolean): Step {
  const step = operations.steps.get(id);
  if (step && isFaithful) return step;
  return step?.transaction ? { ...step, run: gone } : operations.stepOf(undoOf(id), gone);
}

function gone(): never {
  throw new PermanentError("The workflow's code no longer reaches this step and its undo");
}

/** Runs the undos, last step first, and then `onFailure`. One that fails does not stop the next. */
async function undoAll(
  { onFailure }: FunctionModule,
  input: unknown,
  { history }: Recorder,
  scheduler: Scheduler,
  operations: Operations,
): Promise<void> {
  for (const step of history.undoable) {
    const result = step.outcome!.kind === "done" ? operations.resultOf(step) : undefined;
    const undo = operations.steps.get(step.id)?.undo?.(result) ??
      operations.stepOf(undoOf(step.id), gone);
    await scheduler.ask(undo, () => {});
  }
  const { state, failure } = history.closing!;
  for (const [index, hook] of state === "failed" ? onFailure.entries() : []) {
    const run = async (context: unknown): Promise<void> =>
      void await hook(errorOf(failure), input, Object.assign(context as Context, { runId }));
    const [id, runId] = [operationId("hook", index + 1, "onFailure"), history.start!.id];
    await scheduler.ask(operations.stepOf(id, run, { retry: false }), () => {});
  }
}

/**
 * Inside a step, the workflow's `ctx` sends as the step's does. Outside one, only what is held until
 * the run ends is allowed, since that code runs again in every pass.
 */
function sendersOf(context: CallContext): object {
  const own = context.toCtx();
  const sender = (name: string, held: boolean) => (...args: unknown[]): unknown => {
    const step = runningStep.getStore();
    if (step || held) return Reflect.get(step ?? own, name)(...args);
    throw new PermanentError(
      `ctx.${name} outside a step would be repeated at every wake. Put it in a step, or use ctx.invoke`,
    );
  };
  return Object.fromEntries([
    ...["publish", "notify"].map((name) => [name, sender(name, true)]),
    ...["call", "send", "stream"].map((name) => [name, sender(name, false)]),
  ]);
}

function stateOf({ state }: CallContext): string {
  try {
    return readable(encodeBody(state, { json: true, maxBody: MAX_VALUE }).body);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    throw new Refusal(error.code, `A workflow keeps ctx.state with its run. ${error.message}`);
  }
}
