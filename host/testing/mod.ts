/**
 * Runs functions in a plain `deno test`, with no broker and no worker: one call with `run`, or a
 * whole folder with `testHost`. Permissions and memory limits do not apply.
 */

import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { TestHost, TestHostOptions } from "./api.ts";

export type { DeadLetter, TestHost, TestHostOptions } from "./api.ts";
export { type Run, run, runBatch, type RunOptions } from "./run.ts";
export type { Sent } from "./sent.ts";

/**
 * Loads every function in `folder`, which is a path from the working directory or a file URL.
 * Rejects if a host would refuse one. Close it with `await using`.
 */
export async function testHost(
  folder: string | URL = "functions",
  options: TestHostOptions = {},
): Promise<TestHost> {
  if (typeof folder !== "string" && !(folder instanceof URL)) {
    throw new TypeError('testHost takes a folder first, as in testHost("functions", options)');
  }
  const isUrl = folder instanceof URL || /^file:/.test(folder);
  // With a plain specifier, every test would type-check most of a host, and fetch its drivers' types.
  const { startHost } = await import(import.meta.resolve("./host.ts"));
  return await startHost(resolve(isUrl ? fileURLToPath(folder) : folder), options);
}
