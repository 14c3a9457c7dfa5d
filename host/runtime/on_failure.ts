// Runs the `onFailure` hooks for a message that has failed for good.

import type { FinalError } from "../api/hooks.ts";
import type { FunctionModule } from "../config/exports.ts";
import type { Limits } from "../ipc/load.ts";
import type { Task } from "../ipc/task.ts";
import type { Failure } from "../message/outcome.ts";
import type { Result } from "../message/result.ts";
import type { CallContext } from "./context.ts";
import { failureOf } from "./failure.ts";
import { decodeInput, NO_REPLY } from "./invoke.ts";
import { validate } from "./schemas.ts";

/** A hook that throws publishes nothing, and does not stop the next. */
export async function runOnFailure(
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
): Promise<Result> {
  const input = await readableInput(module, task, context, limits);
  const { publications } = context.resultWith(NO_REPLY);
  for (const hook of module.onFailure) {
    const before = publications.length;
    try {
      await hook(errorOf(task.failure!), input, context.toCtx());
    } catch (thrown) {
      publications.length = before;
      const { message, stack } = failureOf(thrown);
      context.log.error(`onFailure failed: ${message}`, { event: "hook_failed", stack });
    }
  }
  return context.resultWith(NO_REPLY);
}

async function readableInput(
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
): Promise<unknown> {
  // The host sends no body that is over `maxBody`, and an empty input would pass for the real one.
  if (task.failure!.code === "too_large" && task.failure!.source === "input") return undefined;
  let input: unknown;
  try {
    input = await decodeInput(module, task, context, limits);
    return await validate(module.config?.input, input, "input");
  } catch {
    return input === undefined ? context.message.body : input;
  }
}

export function errorOf({ code, message, stack, issues }: Failure): FinalError {
  const error = Object.assign(new Error(message), { code }, issues && { issues });
  // The hook's own stack would send an error tracker to the wrong place.
  error.stack = stack ?? `Error: ${message}`;
  return error;
}
