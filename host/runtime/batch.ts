import { Refusal } from "../api/errors.ts";
import type { Limits } from "../ipc/load.ts";
import type { ItemOutcome, ResultOf } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import { expiredFailure } from "../message/outcome.ts";
import type { CallContext } from "./context.ts";
import { failureOf } from "./failure.ts";
import { type FunctionModule, inputOf, needsResult, replyOf } from "./invoke.ts";
import { discard, meansDone } from "./unread_result.ts";

/** Calls the function once with every item that has a good input, and gives each its own outcome. */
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
  const good: { index: number; input: unknown; item: CallContext }[] = [];
  for (const [index, task] of tasks.entries()) {
    const item = context.forItem(task);
    try {
      if (task.deadline !== undefined && task.deadline <= Date.now()) {
        outcomes[index] = { kind: "failed", failure: expiredFailure(task.deadline) };
      } else good.push({ index, item, input: await inputOf(module, task, item, limits) });
    } catch (thrown) {
      fail(index, thrown);
    }
  }
  if (good.length === 0) return { outcomes };

  context.items = good.map(({ item }) => item.toCtx());
  const results = await module.default(good.map(({ input }) => input), context.toCtx());
  const list = Array.isArray(results) ? results : [results];
  const counted = results === undefined || (list === results && list.length === good.length);
  // A result may be a promise, and may reject while an earlier one is still awaited.
  const settled = await Promise.allSettled(list);
  // In results that do not match the inputs one for one, a failure could be any message's.
  const clean = settled.every((one) => one.status === "fulfilled" && meansDone(one.value));
  for (const [position, { index, item }] of good.entries()) {
    try {
      if (!counted && (!clean || needsResult(module, item))) throw miscount(results, good.length);
      const result = counted ? await list[position] : discard(results);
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

function miscount(results: unknown, count: number): Refusal {
  const found = Array.isArray(results) ? `${results.length}` : `a ${typeof results}`;
  return new Refusal(
    "bad_output",
    `A batch of ${count} needs an array of ${count} results, or nothing; got ${found}`,
  );
}
