import type { Limits, Task } from "../ipc/protocol.ts";
import type { Content } from "../message/message.ts";
import { invokeBatch, packOutcomes } from "./batch.ts";
import type { CallContext } from "./context.ts";
import type { Eventually } from "./eventually.ts";
import { type FunctionModule, invoke } from "./invoke.ts";
import { findKeys } from "./keys.ts";

/** Does what the task is for. */
export function perform(
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
): Eventually<Content> {
  if (task.purpose === "keys") return findKeys(module, task, context, limits);
  if (task.items) return invokeBatch(module, task.items, context, limits).then(packOutcomes);
  return invoke(module, task, context, limits);
}
