// An event's result has no reader, but is still checked for failure and released.

/** False for an error that was returned and not thrown, and for a generator, which has not run. */
export function isSuccess(result: unknown): boolean {
  return !(result instanceof Error) && !tagOf(result).endsWith("Generator");
}

/** The `Response` of `=> fetch(url)` would hold its connection open until it is garbage collected. */
export function discard(result: unknown): void {
  if (Array.isArray(result)) result.forEach(cancelBody);
  else cancelBody(result);
}

function cancelBody(value: unknown): void {
  // It rejects if the function is reading the body itself.
  if (tagOf(value) === "Response") (value as Response).body?.cancel().catch(() => {});
}

function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}
