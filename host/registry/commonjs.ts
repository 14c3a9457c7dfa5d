// What `deno info` does not tell about CommonJS: which files are, where a `require` leads, and
// what they export.

import Module, { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { compileFunction } from "node:vm";
import { parse } from "jsonc-parser";
import { readable } from "../message/bytes.ts";
import { runDeno } from "./run_deno.ts";
import { readIfThere } from "./scan.ts";

const CODE = /\.([cm]?[jt]s|[jt]sx|json)$/i;

/** Deno finds a module's exports by parsing it. The hook empties each module, so none of it runs. */
const LIST_EXPORTS = `
  import { registerHooks } from "node:module";
  const format = ({ conditions }) => conditions.includes("require") ? "commonjs" : "module";
  registerHooks({
    load: (url, context, next) =>
      url.startsWith("file:")
        ? { format: format(context), source: "", shortCircuit: true }
        : next(url, context),
  });
  const names = {};
  for (const url of Deno.args) names[url] = await import(url).then(Object.keys, () => []);
  console.log(JSON.stringify(names));`;

/**
 * Deno imports a `.js` file as CommonJS only if package.json says so. `bySyntax` is for a file that
 * is required, or is the function itself, and so is read as Node reads it.
 */
export function isCommonJs(path: string, bySyntax: boolean): boolean {
  if (!/\.js$/i.test(path)) return /\.c[jt]s$/i.test(path);
  const type = packageTypeOf(path);
  if (type === "module" || (type !== "commonjs" && !bySyntax)) return false;
  const bytes = readIfThere(path);
  try {
    // This runs nothing. It throws at `import`, `export` or a top-level `await`.
    return !!bytes && !!compileFunction(readable(bytes));
  } catch {
    return false;
  }
}

/** The `type` in the package.json that is nearest to `path`. */
export function packageTypeOf(path: string): unknown {
  const folder = dirname(path);
  const bytes = readIfThere(join(folder, "package.json"));
  if (bytes) return parse(readable(bytes))?.type;
  return folder === path ? undefined : packageTypeOf(folder);
}

/** The URL of the module that a path such as "./db" leads to from the file `parent`, if any. */
export function resolveRequire(name: string, parent: string): string | undefined {
  // Node's resolver remembers every answer, and the files may have moved since.
  Object.assign(Module, { _pathCache: Object.create(null) });
  try {
    const path = createRequire(parent).resolve(name);
    return CODE.test(path) ? pathToFileURL(path).href : undefined;
  } catch {
    return undefined;
  }
}

/** For each of `urls`, the names that an ES module can import from that CommonJS module now. */
export async function exportNamesOf(
  urls: string[],
  root: string,
  flags: string[],
): Promise<Record<string, string[]>> {
  if (urls.length === 0) return {};
  // The script goes in on stdin, as a worker's program does, so that Deno finds the same
  // package.json.
  const args = [
    "run",
    "--quiet",
    "--no-prompt",
    "--allow-read",
    ...flags,
    "--ext=mjs",
    "-",
    ...urls,
  ];
  return JSON.parse(await runDeno(args, root, "Its CommonJS modules cannot be read", LIST_EXPORTS));
}
