import { formatSize } from "../api/units.ts";
import { droppedFailure, expiredFailure, finalFailure, type Outcome } from "../message/outcome.ts";
import type { MessageContext } from "./context.ts";

/** The milliseconds until a message may run, or until it expires if that is sooner. */
export function waitBeforeRun({ terms }: MessageContext): number {
  if (terms?.notBefore === undefined) return 0;
  return Math.min(terms.notBefore, terms.expires ?? Infinity) - Date.now();
}

/**
 * Fails a message whose body is too large or whose time has passed. Undefined if it may run.
 */
export function failureBeforeRun(
  { message, deadline, terms, version }: MessageContext,
): Outcome | undefined {
  const [{ length }, { maxBody }] = [message.body, version.settings];
  if (length > maxBody) {
    const text = `The body has ${length} bytes, and maxBody is ${formatSize(maxBody)}`;
    return { kind: "failed", failure: { ...finalFailure("too_large", text), source: "input" } };
  }
  if (terms?.expires !== undefined && terms.expires <= Date.now()) {
    return { kind: "failed", failure: droppedFailure(terms.expires) };
  }
  if (deadline === undefined || deadline > Date.now()) return undefined;
  return { kind: "failed", failure: expiredFailure(deadline) };
}
