// What runs for each kind of task. Transactions and workflows load only where they are used.

import type { FunctionModule } from "../config/exports.ts";
import type { Limits } from "../ipc/load.ts";
import type { ResultOf, TaskMethod } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import { invokeBatch } from "./batch.ts";
import type { CallContext } from "./context.ts";
import { invoke } from "./invoke.ts";
import { findKeys } from "./keys.ts";
import type { MaybePromise } from "./maybe_promise.ts";
import { runOnFailure } from "./on_failure.ts";

type Run<Name extends TaskMethod> = (
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
) => MaybePromise<ResultOf<Name>>;

const transactions = once(() => import("./transaction/mod.ts"));
const workflows = once(() => import("./workflow/mod.ts"));

export const TASK_METHODS: { [Name in TaskMethod]: Run<Name> } = {
  invoke,
  keys: findKeys,
  batch: invokeBatch,
  fail: runOnFailure,
  follow_up: async (...args) => (await import("./envelope.ts")).followUp(...args),
  pass_on: async (...args) => (await import("./envelope.ts")).passOn(...args),
  transact: async (...args) => (await transactions()).transact(...args),
  recover: async (...args) => (await transactions()).recover(...args),
  pin: async (...args) => (await transactions()).pin(...args),
  admit: async (...args) => (await workflows()).admit(...args),
  pass: async (...args) => (await workflows()).pass(...args),
};

/** `import()` resolves its specifier each time, which is slow. */
function once<Module>(load: () => Promise<Module>): () => Promise<Module> {
  let loading: Promise<Module> | undefined;
  return () => loading ??= load();
}
