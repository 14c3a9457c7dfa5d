// What a worker needs, besides the disk, to load one version of a function: the modules that have
// changed since, and where the imports lead that Deno cannot follow by itself.

import { fileURLToPath, pathToFileURL } from "node:url";
import type { Overlay } from "../ipc/load.ts";
import { packageTypeOf } from "./commonjs.ts";
import type { Graph } from "./graph.ts";

/** One version of a function's local modules, by path. */
export interface KeptCode {
  bytes: ReadonlyMap<string, Uint8Array | undefined>;
  /** By URL, the names that an ES module could import from each CommonJS helper. */
  exportNames: Record<string, string[]>;
  javascript(path: string): Promise<string>;
}

/**
 * Deno parses a file that may be CommonJS straight from the disk, and asks no hook. So such a file
 * is imported under this name, which is no file's, and which Deno takes for an ES module.
 */
function aliasOf(url: string): string {
  return `${url}.mjs`;
}

/** `changed` has the paths of the kept modules that are no longer on disk as they were. */
export async function overlayOf(
  graph: Graph,
  code: KeptCode,
  changed: string[],
): Promise<Overlay> {
  const imported: string[] = Object.values(graph.resolutions).flatMap(Object.values);
  const external = [...new Set(imported.filter((to) => !/^(file|node|data):/.test(to)))];
  const overlay: Overlay = {
    resolutions: structuredClone(graph.pinned),
    external,
    aliases: {},
    sources: {},
  };
  const alias = (url: string, source: string, imports: Record<string, string>): void => {
    overlay.aliases[url] = aliasOf(url);
    overlay.sources[aliasOf(url)] = { format: "module", source };
    overlay.resolutions[aliasOf(url)] = imports;
  };

  for (const path of changed) {
    const url = pathToFileURL(path).href;
    if (/\.wasm$/i.test(path)) {
      overlay.sources[url] = { format: "wasm", source: code.bytes.get(path)!.toBase64() };
      continue;
    }
    const source = await code.javascript(path);
    const format = /\.json$/i.test(path) ? "json" : url in graph.commonJs ? "commonjs" : "module";
    overlay.sources[url] = { format, source };
    if (format === "module" && packageTypeOf(path) === "commonjs") {
      alias(url, source, graph.resolutions[url] ?? {});
    }
  }
  // An import that leaves out the extension would not find a file that has been deleted.
  for (const [url, imports] of Object.entries(graph.resolutions)) {
    for (const [name, to] of Object.entries(imports)) {
      if (to in overlay.sources) (overlay.resolutions[url] ??= {})[name] = to;
    }
  }
  // Deno would not import the function's own `.js` as CommonJS. It finds a helper's exports by
  // itself, but in the files on disk.
  for (const [url, real] of Object.entries(graph.commonJs)) {
    if (changed.length === 0 && !graph.entries.includes(url)) continue;
    alias(url, wrapperOf(real, code.exportNames[url]), { [fileURLToPath(real)]: real });
  }
  return overlay;
}

/** An ES module that requires the CommonJS module at `url`, and passes its exports on. */
function wrapperOf(url: string, names: string[] = []): string {
  const named = names.filter((name) => name !== "default" && name !== "module.exports")
    .map((name) => JSON.stringify(name))
    .map((name, at) => `const _${at} = all[${name}]; export { _${at} as ${name} };`);
  return [
    `import { createRequire } from "node:module";`,
    `const all = createRequire(import.meta.url)(${JSON.stringify(fileURLToPath(url))});`,
    `export { all as default, all as "module.exports" };`,
    ...named,
  ].join("\n");
}
