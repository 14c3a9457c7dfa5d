// An event's result has no reader, but is still checked for failure and released.

import type { Context } from "../api/context.ts";

/** False for an error that was returned and not thrown, and for a generator, which has not run. */
export function isSuccess(result: unknown): boolean {
  return !(result instanceof Error) && !tagOf(result).endsWith("Generator");
}

/** The `Response` of `=> fetch(url)` would hold its connection open until it is garbage collected. */
export function discard(result: unknown, context: Pick<Context, "log">): void {
  for (const value of Array.isArray(result) ? result : [result]) {
    if (tagOf(value) !== "Response") continue;
    const { body, status } = value as Response;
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
