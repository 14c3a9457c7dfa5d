import type { TaskMethod } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import { droppedFailure, expiredFailure, type Failure } from "../message/outcome.ts";

/**
 * Why a task may no longer start, if it has waited too long for its worker. A message's expiry
 * stops only the function itself: what follows its failure or its commit must still run.
 */
export function failureIfTooLate(method: TaskMethod, task: Task): Failure | undefined {
  const { deadline, expires } = task;
  const runsFunction = method === "invoke" || method === "transact";
  if (runsFunction && expires !== undefined && expires <= Date.now()) {
    return droppedFailure(expires);
  }
  return deadline !== undefined && deadline <= Date.now() ? expiredFailure(deadline) : undefined;
}
