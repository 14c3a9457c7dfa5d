import { formatSize } from "../api/units.ts";
import { expiredFailure, finalFailure, type Outcome } from "../message/outcome.ts";
import type { MessageContext } from "./context.ts";

/** The outcome of a message that is not worth sending to a worker. */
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
