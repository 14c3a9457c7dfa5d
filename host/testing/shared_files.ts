// The `_warren.ts` files of a function under test. `run` gets a module, which does not know its own
// path. But the test's file is on the stack, and has imported that module.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, relative, resolve, sep } from "node:path";
import process from "node:process";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { SharedFile } from "../config/exports.ts";
import { sharedFilesOf } from "../config/shared_files.ts";

/** An import of values from a path, at the start of a line. */
const IMPORT = /^[ \t]*import\s+(?!type\b)[^;"']*?\bfrom\s*["'](\.{1,2}\/[^"']+|file:[^"']+)["']/gm;

/** Outermost first. `folder` is the functions folder. */
export async function importSharedFiles(folder: string, path: string): Promise<SharedFile[]> {
  const shared: SharedFile[] = [];
  for (const file of sharedFilesOf(folder, path)) {
    const namespace = await import(pathToFileURL(file).href);
    shared.push({ file: relative(dirname(folder), file), namespace });
  }
  return shared;
}

/** The file that has called `callee`, if the stack tells. Call it before the first `await`. */
export function callerOf(callee: (...args: never[]) => unknown): string | undefined {
  const trace = { stack: "" };
  Error.captureStackTrace(trace, callee);
  const [, url] = /(file:\/\/.+?):\d+:\d+\)?$/m.exec(trace.stack) ?? [];
  return url && fileURLToPath(url);
}

/**
 * The shared files of `module`, which the file `test` has. Throws if it may have some that cannot be
 * found, since the test would then pass without their checks.
 */
export async function sharedFilesFor(module: object, test?: string): Promise<SharedFile[]> {
  // A test that may not read files could not import the shared ones either.
  const { state = "granted" } = globalThis.Deno?.permissions.querySync({ name: "read" }) ?? {};
  if (state !== "granted" || !test || !existsSync(test)) return [];
  const handler = Reflect.get(module, "default");
  for (const [, specifier] of readFileSync(test, "utf8").matchAll(IMPORT)) {
    // The test has loaded each of these already.
    const url = new URL(specifier, pathToFileURL(test));
    const imported = await import(url.href).catch(() => undefined);
    if (handler === undefined || imported?.default !== handler) continue;
    const path = fileURLToPath(url);
    return await importSharedFiles(functionsFolderOf(path), path);
  }
  // An object that the test has made itself is no function's file.
  if (Reflect.get(module, Symbol.toStringTag) !== "Module") return [];
  const [nearby] = [...sharedFilesOf(functionsFolderOf(test), test), ...sharedFilesOfProject()];
  if (!nearby) return [];
  throw new TypeError(
    `${
      relative(process.cwd(), nearby)
    } may apply to this module, whose file is not known. Import ` +
      'it by a relative path at the top of the test, or set the option "shared", to [] for none',
  );
}

function sharedFilesOfProject(): string[] {
  if (!existsSync("functions")) return [];
  return readdirSync("functions", { recursive: true, encoding: "utf8" })
    .filter((path) => /(^|\/)_warren\.\w+$/.test(path)).map((path) => resolve("functions", path));
}

/** The outermost folder above `path` that has the usual name, or else the working directory. */
function functionsFolderOf(path: string): string {
  const usual = path.indexOf(`${sep}functions${sep}`);
  if (usual >= 0) return `${path.slice(0, usual)}${sep}functions`;
  return path.startsWith(process.cwd() + sep) ? process.cwd() : dirname(path);
}
