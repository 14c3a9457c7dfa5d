import { Refusal } from "../api/errors.ts";
import type { FunctionModule, Handler } from "../config/exports.ts";
import type { Limits } from "../ipc/load.ts";
import type { ItemOutcome, ResultOf } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import type { CallContext } from "./context.ts";
import { failureOf } from "./failure.ts";
import { throughMiddleware } from "./handlers.ts";
import { inputOf, needsResult, replyOf } from "./invoke.ts";
import { failureIfTooLate } from "./too_late.ts";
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
      const failure = failureIfTooLate("invoke", task);
      if (failure) outcomes[index] = { kind: "failed", failure };
      else valid.push({ index, item, input: await inputOf(module, task, item, limits) });
    } catch (thrown) {
      fail(index, thrown);
    }
  }
  // Each item passes through the middleware by itself, and those that reach the handler share a call.
  const joined: Joined[] = [];
  const ended: Promise<void>[] = [];
  let calls: Promise<void> | undefined;
  let failed: { error: unknown } | undefined;
  const call = (items: Joined[]): Promise<void> =>
    callOnce(module, items, context).catch((error) => {
      // The middleware is told, so that its `catch` and `finally` run.
      for (const { result } of items) result.reject(error);
      if (items === joined) failed = { error };
    });
  await Promise.all(valid.map(({ index, input, item }) =>
    new Promise<void>((arrived) => {
      const join = (): Promise<unknown> => {
        const result = Promise.withResolvers();
        const own = { index, input, item, result };
        // An item whose middleware calls `next` again has missed the batch, and runs alone.
        if (!calls) joined.push(own);
        else if (failed && joined.length > 1) result.reject(failed.error);
        else calls = calls.then(() => call([own]));
        arrived();
        return result.promise;
      };
      ended.push(
        (async () => {
          const result = await throughMiddleware(module, input, item.toCtx(), join);
          const reply = await replyOf(module, tasks[index], item, limits, result);
          item.close();
          outcomes[index] = { kind: "returned", ...item.resultWith(reply) };
        })().catch((thrown) => fail(index, thrown)).finally(arrived),
      );
    })
  ));
  joined.sort((a, b) => a.index - b.index);
  calls = joined.length > 0 ? call(joined) : Promise.resolve();
  await Promise.all(ended);
  // A throw fails the whole call, unless it is one item's, which its middleware has dealt with.
  if (failed && (joined.length > 1 || module.middleware.length === 0)) throw failed.error;
  return { outcomes };
}

interface Joined {
  index: number;
  input: unknown;
  item: CallContext;
  result: PromiseWithResolvers<unknown>;
}

/** Settles the `result` of each of `joined`. Throws if the function does. */
async function callOnce(
  module: FunctionModule,
  joined: Joined[],
  context: CallContext,
): Promise<void> {
  context.items = joined.map(({ item }) => item.toCtx());
  const handler = module.default as Handler;
  const results = await handler(joined.map(({ input }) => input), context.toCtx());
  const list = Array.isArray(results) ? results : [results];
  const onePerInput = results === undefined || (list === results && list.length === joined.length);
  // A result may be a promise, and may reject while an earlier one is still awaited.
  const settled = await Promise.allSettled(list);
  // If the results do not match the inputs one for one, a failure among them could be any item's.
  const allSucceeded = settled.every((one) => one.status === "fulfilled" && isSuccess(one.value));
  if (!onePerInput) discard(results, joined[0].item);
  for (const [position, { item, result }] of joined.entries()) {
    const own = onePerInput ? settled[position] : undefined;
    if (!onePerInput && (!allSucceeded || needsResult(module, item))) {
      result.reject(wrongCount(results, joined.length));
    } else if (own?.status === "rejected") result.reject(own.reason);
    else if (own?.value instanceof Error) result.reject(own.value);
    else result.resolve(own?.value);
  }
}

function wrongCount(results: unknown, count: number): Refusal {
  const found = Array.isArray(results) ? `${results.length}` : `a ${typeof results}`;
  return new Refusal(
    "bad_output",
    `A batch of ${count} needs an array of ${count} results, or nothing; got ${found}`,
  );
}
