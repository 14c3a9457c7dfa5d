// What a function imports, as `deno info` sees it.

import { fileURLToPath, pathToFileURL } from "node:url";
import type { Overlay } from "../ipc/load.ts";
import { isCommonJs, resolveRequire } from "./commonjs.ts";
import {
  type Info,
  infoOf,
  type ModuleInfo,
  type PackageInfo,
  reachedFrom,
  sharedInfoOf,
} from "./module_info.ts";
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
  /** The packages that Deno installs for its `npm:` imports, with all that those depend on. */
  packages: { name: string; folder: string }[];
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

/** The URL of the host's own copy of the module "warren". */
export const WARREN: string = import.meta.resolve("../mod.ts");

export async function graphOf(entries: string[], root: string, flags: string[]): Promise<Graph> {
  const known = new Map<string, ModuleInfo>();
  const packages = new Map<string, PackageInfo>();
  const learn = (urls: string[], info: Info): void => {
    const ids = new Set<string>();
    for (const url of reachedFrom(urls, info)) {
      const module = info.modules.get(url);
      if (module) known.set(url, module);
      if (module?.npmPackage) ids.add(module.npmPackage);
    }
    for (const id of ids) {
      const one = info.packages[id];
      if (one) packages.set(id, one);
      for (const dependency of one?.dependencies ?? []) ids.add(dependency);
    }
  };
  const shared = await sharedInfoOf(entries, root, flags);
  if (shared) learn(entries, shared);

  const graph: Omit<Graph, "packageFolders" | "packages"> = {
    ...{ entries, modules: [], assets: [], unresolved: [] },
    ...{ resolutions: {}, pinned: {}, commonJs: {} },
  };
  // Walked from the function, so that what is imported only for its types is left out.
  const reached = new Set(entries);
  const required = new Set(entries);
  for (const url of reached) {
    // Deno does not follow a `require` that leaves out the extension.
    if (required.has(url) && !known.has(url)) learn([url], await infoOf(url, root, flags));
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
      const own = name === "warren" && leadsNowhere(code.specifier) ? WARREN : undefined;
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
  const used = [...packages.keys()].sort().map((id) => packages.get(id)!);
  return {
    ...graph,
    packageFolders: [...new Set(used.flatMap(cacheFolderOf))].sort(),
    packages: used.flatMap(({ name, localPath }) => localPath ? { name, folder: localPath } : []),
  };
}

function cacheFolderOf({ name, version, localPath = "" }: PackageInfo): string[] {
  const own = `/${name}/${version}`;
  return localPath.endsWith(own) ? [localPath.slice(0, -own.length)] : [];
}

/** A project may name Warren by a path that only its author's machine has. */
function leadsNowhere(specifier?: string): boolean {
  return !specifier || specifier.startsWith("file:") && !stampOf(fileURLToPath(specifier));
}

function isLocal(url: string): boolean {
  return url.startsWith("file:") && !url.includes("/node_modules/");
}
