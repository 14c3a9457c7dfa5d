// Deno does not follow the `paths` or `baseUrl` of a tsconfig.json when it runs code. It takes such
// an alias for a package, and advises installing one by that name.

import { relative } from "node:path";
import { createPathsMatcher, getTsconfig } from "get-tsconfig";
import { stampOf } from "./scan.ts";

const ENDINGS = ["", ".ts", ".tsx", ".js", ".jsx"];

/** For each of `specifiers` that is such an alias, the message that says how to map it in deno.json. */
export function aliasAdviceOf(root: string, specifiers: readonly string[]): Map<string, string> {
  const matcher = specifiers.length > 0 ? matcherOf(root) : undefined;
  return new Map(specifiers.flatMap((specifier) => {
    const file = matcher?.(specifier)
      .flatMap((path) => [path, path.replace(/\.js$/, ".ts")])
      .find((path) => ENDINGS.some((ending) => stampOf(path + ending)));
    return file ? [[specifier, adviceFor(specifier, `./${relative(root, file)}`)]] : [];
  }));
}

function matcherOf(root: string): ((specifier: string) => string[]) | undefined {
  try {
    const config = getTsconfig(root) ?? getTsconfig(root, "jsconfig.json");
    return config && createPathsMatcher(config) || undefined;
  } catch {
    // A file that TypeScript cannot read has no aliases.
    return undefined;
  }
}

function adviceFor(specifier: string, path: string): string {
  // What the two have in common at their ends is what the alias's `*` stood for.
  const [from, to] = [specifier.split("/"), path.split("/")];
  const stem = (part?: string): string | undefined => part?.replace(/\.[jt]s$/, "");
  let end = "";
  while (from.length > 1 && to.length > 1 && stem(from.at(-1)) === stem(to.at(-1))) {
    [from, to].forEach((parts) => parts.pop());
    end = "/";
  }
  const imports = JSON.stringify({ [from.join("/") + end]: to.join("/") + end });
  return `"${specifier}" is an alias in tsconfig.json, which Deno does not follow. ` +
    `Add this to deno.json: "imports": ${imports}, "unstable": ["sloppy-imports"]`;
}
