// An event's result has no reader, but is still checked for failure and released.

import type { Context } from "../api/context.ts";

/**
 * Whether a result is a stream or a `Response` that has to be read. An event's is not, unless it is
 * an async generator, whose code runs only as it is read.
 */
export function needsReading(value: unknown, isRequest: boolean): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (!(Symbol.asyncIterator in value)) return isRequest && isResponse(value);
  return isRequest ? !("toJSON" in value) : tagOf(value) === "AsyncGenerator";
}

/** Not by `instanceof`, which would have Deno load its code for `fetch`. */
export function isResponse(value: unknown): value is Response {
  return Object(value)[Symbol.toStringTag] === "Response";
}

/** False for an error that was returned and not thrown, and for a generator, which has not run. */
export function isSuccess(result: unknown): boolean {
  return !(result instanceof Error) && !tagOf(result).endsWith("Generator");
}

/** The `Response` of `=> fetch(url)` would hold its connection open until it is garbage collected. */
export function discard(result: unknown, context: Pick<Context, "log">): void {
  for (const value of Array.isArray(result) ? result : [result]) {
    if (!isResponse(value)) continue;
    const { body, status } = value;
    // It rejects if the function is reading the body itself.
    body?.cancel().catch(() => {});
    if (status < 400) continue;
    context.log.warn(
      `The event is acked, though the function returned a Response with status ${status}. ` +
        "Throw to have it retried",
    );
  }
}

function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}
