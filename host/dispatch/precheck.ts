import { formatSize } from "../api/units.ts";
import { expiredFailure, finalFailure, type Outcome } from "../message/outcome.ts";
import type { MessageContext } from "./context.ts";

/**
 * Fails a message whose body is too large or whose deadline has passed. Undefined if it may run.
 */
export function failureBeforeRun(
  { message, deadline, version }: MessageContext,
): Outcome | undefined {
  const [{ length }, { maxBody }] = [message.body, version.settings];
  if (length > maxBody) {
    const text = `The body has ${length} bytes, and maxBody is ${formatSize(maxBody)}`;
    return { kind: "failed", failure: { ...finalFailure("too_large", text), source: "input" } };
  }
  if (deadline === undefined || deadline > Date.now()) return undefined;
  return { kind: "failed", failure: expiredFailure(deadline) };
}
