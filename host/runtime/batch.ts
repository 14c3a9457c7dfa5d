import { Refusal } from "../api/errors.ts";
import type { Limits } from "../ipc/load.ts";
import type { ItemOutcome, ResultOf } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import { expiredFailure } from "../message/outcome.ts";
import type { CallContext } from "./context.ts";
import { failureOf } from "./failure.ts";
import { type FunctionModule, inputOf, needsResult, replyOf } from "./invoke.ts";
import { discard, isSuccess } from "./unread_result.ts";

/** Calls the function once with all valid inputs, and gives each item its own outcome. */
export async function invokeBatch(
  module: FunctionModule,
  { items: tasks = [] }: Task,
  context: CallContext,
  limits: Limits,
): Promise<ResultOf<"batch">> {
  const outcomes: ItemOutcome[] = [];
  const fail = (index: number, thrown: unknown): void => {
    outcomes[index] = { kind: "failed", failure: context.maskFailure(failureOf(thrown)) };
  };
  const valid: { index: number; input: unknown; item: CallContext }[] = [];
  for (const [index, task] of tasks.entries()) {
    const item = context.forItem(task);
    try {
      if (task.deadline !== undefined && task.deadline <= Date.now()) {
        outcomes[index] = { kind: "failed", failure: expiredFailure(task.deadline) };
      } else valid.push({ index, item, input: await inputOf(module, task, item, limits) });
    } catch (thrown) {
      fail(index, thrown);
    }
  }
  if (valid.length === 0) return { outcomes };

  context.items = valid.map(({ item }) => item.toCtx());
  const results = await module.default(valid.map(({ input }) => input), context.toCtx());
  const list = Array.isArray(results) ? results : [results];
  const onePerInput = results === undefined || (list === results && list.length === valid.length);
  // A result may be a promise, and may reject while an earlier one is still awaited.
  const settled = await Promise.allSettled(list);
  // If the results do not match the inputs one for one, a failure among them could be any item's.
  const allSucceeded = settled.every((one) => one.status === "fulfilled" && isSuccess(one.value));
  if (!onePerInput && valid.length > 0) discard(results, valid[0].item);
  for (const [position, { index, item }] of valid.entries()) {
    try {
      if (!onePerInput && (!allSucceeded || needsResult(module, item))) {
        throw wrongCount(results, valid.length);
      }
      const result = onePerInput ? await list[position] : undefined;
      if (result instanceof Error) throw result;
      const reply = await replyOf(module, tasks[index], item, limits, result);
      item.close();
      outcomes[index] = { kind: "returned", ...item.resultWith(reply) };
    } catch (thrown) {
      fail(index, thrown);
    }
  }
  return { outcomes };
}

function wrongCount(results: unknown, count: number): Refusal {
  const found = Array.isArray(results) ? `${results.length}` : `a ${typeof results}`;
  return new Refusal(
    "bad_output",
    `A batch of ${count} needs an array of ${count} results, or nothing; got ${found}`,
  );
}
