// What a function imports, as `deno info` sees it. That runs none of its code, and downloads any
// packages with the host's own network settings, so that workers find them in the cache.

import { fileURLToPath } from "node:url";
import pLimit from "p-limit";
import { readable } from "../contract/bytes.ts";
import type { Overlay } from "../contract/frames.ts";
import { CORES, LoadError } from "../workers/launcher.ts";
import { stampOf } from "./scan.ts";

export interface Graph {
  /** The paths of local modules, with those that are missing or do not parse. */
  modules: string[];
  /** The paths of files that are imported as text or bytes. */
  assets: string[];
  /** The folders of Deno's cache that hold npm packages. */
  packageFolders: string[];
  /** Why a module does not parse. If it is imported only in mid-call, loading would not show that. */
  flaw?: string;
  resolutions: Overlay["resolutions"];
  /** Where "warren" leads for the modules that import it, if the project has no copy. */
  supplied: Overlay["resolutions"];
}

interface Info {
  modules: {
    specifier: string;
    kind?: string;
    error?: string;
    dependencies?: { specifier: string; code?: { specifier?: string } }[];
  }[];
  npmPackages?: Record<string, { name: string; version: string; localPath?: string }>;
}

const OWN_MODULES: Record<string, string | undefined> = {
  "warren": import.meta.resolve("../mod.ts"),
};

/** Long enough to download a large package. */
const TIMEOUT = 120_000;

const turns = pLimit(2 * CORES);

export async function graphOf(url: string, root: string, flags: string[]): Promise<Graph> {
  const { success, stdout, stderr } = await turns(() =>
    new Deno.Command(Deno.execPath(), {
      args: ["info", "--json", "--quiet", ...flags, url],
      cwd: root,
      env: { NO_COLOR: "1", RUST_BACKTRACE: "0" },
      stdin: "null",
      signal: AbortSignal.timeout(TIMEOUT),
    }).output()
  );
  if (!success) {
    const cause = readable(stderr).replace(/^error: /, "").trim() || "it took too long";
    throw new LoadError(`Its imports cannot be resolved: ${cause}`);
  }
  const info: Info = JSON.parse(readable(stdout));
  const local = new Map(info.modules.filter(isLocal).map((module) => [module.specifier, module]));

  const cached = Object.values(info.npmPackages ?? {}).flatMap((
    { name, version, localPath = "" },
  ) =>
    localPath.endsWith(`/${name}/${version}`)
      ? localPath.slice(0, -`/${name}/${version}`.length)
      : []
  );
  const packageFolders = [...new Set(cached)].sort();
  const graph: Graph = { modules: [], assets: [], packageFolders, resolutions: {}, supplied: {} };
  // Walked from the function, so that what is imported only for its types is left out.
  const reached = new Set([url]);
  for (const specifier of reached) {
    const module = local.get(specifier);
    if (!module) continue;
    graph[module.kind === "external" ? "assets" : "modules"].push(fileURLToPath(specifier));
    if (module.error?.startsWith("SyntaxError")) graph.flaw ??= module.error;
    for (const { specifier: name, code } of module.dependencies ?? []) {
      const own = code && leadsNowhere(code.specifier) ? OWN_MODULES[name] : undefined;
      if (own) (graph.supplied[specifier] ??= {})[name] = own;
      const resolved = own ?? code?.specifier;
      if (!resolved) continue;
      (graph.resolutions[specifier] ??= {})[name] = resolved;
      reached.add(resolved);
    }
  }
  return graph;
}

/** A project may name Warren by a path that only its author's machine has. */
function leadsNowhere(specifier?: string): boolean {
  return !specifier || specifier.startsWith("file:") && !stampOf(fileURLToPath(specifier));
}

function isLocal({ specifier }: Info["modules"][number]): boolean {
  return specifier.startsWith("file:") && !specifier.includes("/node_modules/");
}
