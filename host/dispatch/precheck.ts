import { formatSize } from "../api/units.ts";
import { droppedFailure, expiredFailure, finalFailure, type Outcome } from "../message/outcome.ts";
import type { MessageContext } from "./context.ts";

/** The milliseconds until a message may run, or until it expires if that is sooner. */
export function waitBeforeRun({ terms }: MessageContext): number {
  if (terms?.notBefore === undefined) return 0;
  return Math.min(terms.notBefore, terms.expires ?? Infinity) - Date.now();
}

/** When it becomes too late to start an attempt, in milliseconds since 1970, or `Infinity`. */
export function lastStartOf({ deadline = Infinity, terms }: MessageContext): number {
  return Math.min(deadline, terms?.expires ?? Infinity);
}

/**
 * Fails a message whose body is too large or whose time has passed. Undefined if it may run.
 */
export function failureBeforeRun(context: MessageContext): Outcome | undefined {
  const { message: { body: { length } }, deadline, version: { settings: { maxBody } } } = context;
  if (length > maxBody) {
    const text = `The body has ${length} bytes, and maxBody is ${formatSize(maxBody)}`;
    return { kind: "failed", failure: { ...finalFailure("too_large", text), source: "input" } };
  }
  const dropped = dropIfExpired(context);
  if (dropped || deadline === undefined || deadline > Date.now()) return dropped;
  return { kind: "failed", failure: expiredFailure(deadline) };
}

/** A worker checks too. Call this after a long wait, so that a batch or a worker is not held up. */
export function dropIfExpired({ terms }: MessageContext): Outcome | undefined {
  if (terms?.expires === undefined || terms.expires > Date.now()) return undefined;
  return { kind: "failed", failure: droppedFailure(terms.expires) };
}
