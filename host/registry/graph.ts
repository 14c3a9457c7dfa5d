// What a function imports, as `deno info` sees it. That runs none of its code, and downloads any
// packages with the host's own network settings, so that workers find them in the cache.

import { fileURLToPath, pathToFileURL } from "node:url";
import type { Overlay } from "../ipc/load.ts";
import { isCommonJs, resolveRequire } from "./commonjs.ts";
import { runDeno } from "./run_deno.ts";
import { realOf, stampOf } from "./scan.ts";

export interface Graph {
  /** The URLs of the function's own file and of its `_warren.ts` files. */
  entries: string[];
  /** The paths of local modules, with those that are missing or do not parse. */
  modules: string[];
  /** The paths of files that are imported as text or bytes. */
  assets: string[];
  /** The folders of Deno's cache that hold npm packages. */
  packageFolders: string[];
  /** Why a module does not parse. If it is imported only in mid-call, loading would not show that. */
  flaw?: string;
  resolutions: Overlay["resolutions"];
  /**
   * The resolutions that a worker must be told: "warren" if the project has no copy of it, and
   * where each `require` leads.
   */
  pinned: Overlay["resolutions"];
  /** The URL of each CommonJS module, with its URL once links are followed, as `require` does. */
  commonJs: Record<string, string>;
  /** The names in imports that lead to no file or package. */
  unresolved: string[];
}

interface ModuleInfo {
  specifier: string;
  kind?: string;
  error?: string;
  dependencies?: { specifier: string; code?: { specifier?: string } }[];
}

interface Info {
  modules: ModuleInfo[];
  npmPackages?: Record<string, { name: string; version: string; localPath?: string }>;
}

const OWN_MODULES: Record<string, string | undefined> = {
  "warren": import.meta.resolve("../mod.ts"),
};

export async function graphOf(entries: string[], root: string, flags: string[]): Promise<Graph> {
  const known = new Map<string, ModuleInfo>();
  const packageFolders = new Set<string>();
  const inspect = async (url: string): Promise<void> => {
    if (known.has(url)) return;
    const args = ["info", "--json", "--quiet", ...flags, url];
    const info: Info = JSON.parse(await runDeno(args, root, "Its imports cannot be resolved"));
    for (const module of info.modules) known.set(module.specifier, module);
    for (const folder of packageFoldersOf(info)) packageFolders.add(folder);
  };

  const graph: Omit<Graph, "packageFolders"> = {
    ...{ entries, modules: [], assets: [], unresolved: [] },
    ...{ resolutions: {}, pinned: {}, commonJs: {} },
  };
  // Walked from the function, so that what is imported only for its types is left out.
  const reached = new Set(entries);
  const required = new Set(entries);
  for (const url of reached) {
    // Deno does not follow a `require` that leaves out the extension.
    if (required.has(url)) await inspect(url);
    const module = known.get(url);
    if (!module || !isLocal(url)) continue;
    const path = fileURLToPath(url);
    const isAsset = module.kind === "external";
    graph[isAsset ? "assets" : "modules"].push(path);
    if (module.error?.startsWith("SyntaxError")) graph.flaw ??= module.error;

    const requires = !isAsset && isCommonJs(path, required.has(url));
    if (requires) {
      const real = graph.commonJs[url] = pathToFileURL(realOf(path) ?? path).href;
      required.add(real);
      reached.add(real);
      if (real !== url) continue;
    }
    for (const { specifier: name, code } of module.dependencies ?? []) {
      if (!code) continue;
      const own = leadsNowhere(code.specifier) ? OWN_MODULES[name] : undefined;
      const isPath = /^(\.\.?(\/|$)|\/)/.test(name);
      const to = own ?? (requires && isPath ? resolveRequire(name, url) : code.specifier);
      if (!to) {
        graph.unresolved.push(name);
        continue;
      }
      (graph.resolutions[url] ??= {})[name] = to;
      reached.add(to);
      if (own || (requires && isLocal(to))) (graph.pinned[url] ??= {})[name] = to;
      if (!own && requires && isLocal(to)) required.add(to);
    }
  }
  return { ...graph, packageFolders: [...packageFolders].sort() };
}

function packageFoldersOf({ npmPackages = {} }: Info): string[] {
  return Object.values(npmPackages).flatMap(({ name, version, localPath = "" }) =>
    localPath.endsWith(`/${name}/${version}`)
      ? localPath.slice(0, -`/${name}/${version}`.length)
      : []
  );
}

/** A project may name Warren by a path that only its author's machine has. */
function leadsNowhere(specifier?: string): boolean {
  return !specifier || specifier.startsWith("file:") && !stampOf(fileURLToPath(specifier));
}

function isLocal(url: string): boolean {
  return url.startsWith("file:") && !url.includes("/node_modules/");
}
