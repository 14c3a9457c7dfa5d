// `deno info`, for one module or many. It runs none of their code, and downloads any packages with
// the host's own network settings, so that workers find them in the cache.

import { Buffer } from "node:buffer";
import { sleep } from "../async/sleep.ts";
import { runDeno } from "./run_deno.ts";

export interface ModuleInfo {
  specifier: string;
  kind?: string;
  error?: string;
  /** Its key in `Info.packages`. */
  npmPackage?: string;
  dependencies?: { specifier: string; code?: { specifier?: string }; assertionType?: string }[];
}

export interface PackageInfo {
  name: string;
  version: string;
  dependencies: string[];
  localPath?: string;
}

export interface Info {
  modules: ReadonlyMap<string, ModuleInfo>;
  redirects: Record<string, string | undefined>;
  packages: Record<string, PackageInfo | undefined>;
}

/** So many URLs fit in one argument of a command, unless they are very long. */
const MAX_BATCH = 250;

/** With these, Deno reads local files alone, and reports any other import as an error. */
const LOCAL_ONLY = ["--no-npm", "--no-remote", "--no-lock"];

/** The runs of `deno info` that have not started yet, and so can take more modules. */
const open = new Map<string, { urls: Set<string>; askers: number; info: Promise<Info | void> }>();

export async function infoOf(url: string, root: string, flags: string[]): Promise<Info> {
  const args = ["info", "--json", "--quiet", ...flags, url];
  const json = JSON.parse(await runDeno(args, root, "Its imports cannot be resolved"));
  return {
    modules: new Map(json.modules.map((module: ModuleInfo) => [module.specifier, module])),
    redirects: json.redirects ?? {},
    packages: json.npmPackages ?? {},
  };
}

/**
 * As `infoOf`, from a run that is shared with the functions that ask at the same time. Undefined if
 * none does, or if their imports could have changed the answer: the caller must then ask alone.
 */
export async function sharedInfoOf(
  urls: string[],
  root: string,
  flags: string[],
): Promise<Info | void> {
  const local = await inBatch(urls, root, [...flags, ...LOCAL_ONLY]);
  if (!local) return;
  const external = new Set<string>();
  let byPathAlone = true;
  for (const url of reachedFrom(urls, local)) {
    if (!url.startsWith("file:")) continue;
    const module = local.modules.get(url);
    // Deno has one entry for a file, however many modules import it, and in whichever way.
    if (!module || module.error || module.dependencies?.some(isAsset)) return;
    for (const { specifier, code } of module.dependencies ?? []) {
      if (!code) continue;
      // Where a bare name leads can depend on node_modules, at which this run has not looked.
      byPathAlone &&= /^(\.*\/|node:)/.test(specifier);
      const to = code.specifier ?? specifier;
      if (!/^(file|node):/.test(to)) external.add(to);
    }
  }
  if (byPathAlone && external.size === 0) return local;
  // Deno picks versions that suit the whole graph, and one missing package fails all of it. So only
  // functions that import the very same packages share the run that resolves them.
  return await inBatch(urls, root, flags, [...external].sort());
}

/** The URLs of all that `urls` import, with what only types come from left out. */
export function reachedFrom(urls: Iterable<string>, { modules, redirects }: Info): Set<string> {
  const reached = new Set(urls);
  for (const url of reached) {
    const targets = modules.get(url)?.dependencies?.map(({ code }) => code?.specifier);
    for (const to of targets ?? [redirects[url]]) if (to) reached.add(to);
  }
  return reached;
}

function isAsset({ assertionType }: { assertionType?: string }): boolean {
  return assertionType !== undefined && assertionType !== "json";
}

function inBatch(
  urls: string[],
  root: string,
  flags: string[],
  external: string[] = [],
): Promise<Info | void> {
  const key = JSON.stringify([root, flags, external]);
  const close = (): void => void (open.get(key) === batch && open.delete(key));
  const run = async (): Promise<Info | void> => {
    await sleep(0);
    close();
    if (batch.askers === 1) return;
    const imports = [...batch.urls].map((url) => `import ${JSON.stringify(url)};`).join("\n");
    const entry = `data:text/javascript;base64,${Buffer.from(imports).toString("base64")}`;
    // Asking alone then tells each function its own error, if it has one.
    return await infoOf(entry, root, flags).catch(() => {});
  };
  const batch = open.get(key) ?? { urls: new Set<string>(), askers: 0, info: run() };
  open.set(key, batch);
  batch.askers++;
  for (const url of urls) batch.urls.add(url);
  if (batch.urls.size >= MAX_BATCH) close();
  return batch.info;
}
