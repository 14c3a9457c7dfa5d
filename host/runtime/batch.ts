import { Writer } from "../contract/bytes.ts";
import { Refusal } from "../contract/errors.ts";
import {
  type Limits,
  type Task,
  writeContent,
  writeJson,
  writePublication,
} from "../contract/frames.ts";
import type { Content } from "../contract/message.ts";
import { expiredFailure, type Outcome } from "../contract/outcome.ts";
import { CallContext } from "./context.ts";
import { failureOf } from "./failure.ts";
import { type FunctionModule, inputOf, replyOf } from "./invoke.ts";

type Settled = Exclude<Outcome, { kind: "withdrawn" }>;

/** Calls the function once with every item that has a good input, and gives each its own outcome. */
export async function invokeBatch(
  module: FunctionModule,
  tasks: readonly Task[],
  context: CallContext,
  limits: Limits,
): Promise<Settled[]> {
  const outcomes: Settled[] = [];
  const fail = (index: number, thrown: unknown): void => {
    outcomes[index] = { kind: "failed", failure: CallContext.discreet(context, failureOf(thrown)) };
  };
  const good: { index: number; input: unknown; item: CallContext }[] = [];
  for (const [index, task] of tasks.entries()) {
    const item = CallContext.itemOf(context, task);
    try {
      if (task.deadline !== undefined && task.deadline <= Date.now()) {
        outcomes[index] = { kind: "failed", failure: expiredFailure(task.deadline) };
      } else good.push({ index, item, input: await inputOf(module, task, item, limits) });
    } catch (thrown) {
      fail(index, thrown);
    }
  }
  if (good.length === 0) return outcomes;

  CallContext.setItems(context, good.map(({ item }) => item));
  const results = await module.default(good.map(({ input }) => input), context);
  const counted = results === undefined ||
    (Array.isArray(results) && results.length === good.length);
  // A result may be a promise, and may reject while an earlier one is still awaited.
  if (Array.isArray(results)) await Promise.allSettled(results);
  for (const [position, { index, item }] of good.entries()) {
    try {
      if (!counted) throw miscount(results, good.length);
      const result = await (results as unknown[] | undefined)?.[position];
      if (result instanceof Error) throw result;
      const reply = await replyOf(module, tasks[index], item, limits, result);
      outcomes[index] = { kind: "returned", reply, publications: CallContext.close(item) };
    } catch (thrown) {
      fail(index, thrown);
    }
  }
  return outcomes;
}

/** The outcomes as one body, which `readBatch` reads in the host. */
export function packOutcomes(outcomes: readonly Settled[]): Content {
  const writer = new Writer();
  for (const outcome of outcomes) {
    const mark = writer.u8(Number(outcome.kind === "returned")).open();
    if (outcome.kind === "failed") writeJson(writer, outcome.failure);
    else {
      writeContent(writer, outcome.reply);
      for (const publication of outcome.publications) writePublication(writer, publication);
    }
    writer.close(mark);
  }
  return { properties: {}, body: writer.take() };
}

function miscount(results: unknown, count: number): Refusal {
  const found = Array.isArray(results) ? `${results.length}` : `a ${typeof results}`;
  return new Refusal(
    "bad_output",
    `A batch of ${count} needs an array of ${count} results, or nothing; got ${found}`,
  );
}
