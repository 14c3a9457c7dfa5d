import { HEADER } from "../contract/header_names.ts";
import { isRequest } from "../contract/message.ts";
import { expiredFailure, finalFailure, type Outcome } from "../contract/outcome.ts";
import { countIn, scalarIn } from "../contract/table.ts";
import { formatSize } from "../contract/units.ts";
import type { Case } from "./dispatch.ts";

/** Runs the function in a worker, unless the message is not worth sending there. */
export function run(it: Case): Outcome | Promise<Outcome> {
  const { message, fields, attempt, delivery: { signal }, version: { settings, pool } } = it;
  if (message.body.length > settings.maxBody) {
    const text = `The body has ${message.body.length} bytes, and maxBody is ${
      formatSize(settings.maxBody)
    }`;
    return { kind: "failed", failure: finalFailure("too_large", text) };
  }
  const deadline = deadlineOf(it);
  if (deadline !== undefined && deadline <= Date.now()) {
    return { kind: "failed", failure: expiredFailure(deadline) };
  }
  const wantsJson = scalarIn(fields, HEADER.accept) === "application/json";
  return pool.run({ message, attempt, deadline, wantsJson, signal });
}

/** When the caller stops waiting. An event has no caller, whatever headers were copied onto it. */
export function deadlineOf({ message, fields }: Case): number | undefined {
  return isRequest(message) ? countIn(fields, HEADER.deadline) : undefined;
}
