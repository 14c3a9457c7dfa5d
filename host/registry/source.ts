// One version of a function's code, held in memory, so that its workers can still start after the
// files on disk have been broken or deleted.

import { Buffer, isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { dirname, join, relative } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { foldersAbove, sharedFilesOf } from "../config/shared_files.ts";
import type { Exports } from "../ipc/load.ts";
import { importFlags } from "../workers/permission_flags.ts";
import { isSecret, type Sandbox, sandboxOf } from "../workers/permissions.ts";
import type { Location, Program } from "../workers/program.ts";
import { exportNamesOf } from "./commonjs.ts";
import { type Graph, graphOf } from "./graph.ts";
import { inertExportsOf } from "./inert_exports.ts";
import { type KeptCode, overlayOf } from "./overlay.ts";
import { foldersOfPackage, packageOf } from "./packages.ts";
import { aliasAdviceOf } from "./path_aliases.ts";
import { perTurn } from "./per_turn.ts";
import { permissionsOf, type Project } from "./project.ts";
import { changedSince, readIfThere, stampOf } from "./scan.ts";
import { secretsOf } from "./secrets.ts";
import { transpile } from "./transpile.ts";

export interface Source {
  program: Program;
  /** A hash that is equal for two readings of the files only if they would behave the same. */
  fingerprint: string;
  /** Of the code alone, so it is the same on hosts whose paths, variables or Warren differ. */
  codeHash: string;
  flaw: Graph["flaw"];
  /** The paths of its `_warren.ts` files that are not empty. */
  filled: string[];
  /** Its exports, if its source alone proves them. */
  inertExports(): Promise<Exports | undefined>;
  /** Equal for functions whose workers start with the same grants and project files. */
  startKey: string;
}

type Contents = Map<string, Uint8Array | undefined>;

const OWN_CODE = new URL("..", import.meta.url);

/** The same for all functions of a project, or of a folder. */
const secretsNow = perTurn(secretsOf);
const settingsNow = perTurn(({ importFiles }: Project) => contentsOf(importFiles));
const nodeModulesNow = perTurn(nodeModulesOf);
const sharedFilesNow = perTurn(sharedFilesOf, (folder, path) => `${folder}\0${dirname(path)}`);

/** `willRead` is told of each file before it is read, so that no later change is missed. */
export async function readSource(
  project: Project,
  name: string,
  path: string,
  willRead: (paths: string[]) => void,
): Promise<Source> {
  const { root, configFile } = project;
  const url = pathToFileURL(path).href;
  const grants = permissionsOf(project, name);
  const flags = configFile ? ["--config", configFile] : [];

  willRead([...project.importFiles, ...foldersAbove(project.folder, path).map((one) => `${one}/`)]);
  const sharedPaths = sharedFilesNow(project.folder, path);
  willRead(sharedPaths);
  const shared = sharedPaths.map((one) => (
    { file: relative(root, one), url: pathToFileURL(one).href }
  ));
  const entries = [url, ...shared.map(({ url }) => url)];
  const settings = settingsNow(project);
  const place = { ...project, code: [], secrets: secretsNow(project), foldersOfPackage: () => [] };
  const mayImport = importFlags(sandboxOf(grants, place));
  let graph: Graph;
  // A helper that is edited before it is watched may have imports that Deno did not see.
  for (let tries = 3;; tries--) {
    const since = Date.now();
    graph = await graphOf(entries, root, [...flags, ...mayImport]);
    willRead([...graph.modules, ...graph.assets]);
    if (tries === 1 || !graph.modules.some((module) => changedSince(module, since))) break;
  }
  // What is kept here reaches a worker with no check of its permissions.
  const modules = contentsOf(graph.modules.filter((path) => !isSecret(path, place.secrets)));
  for (const [path, bytes] of modules) {
    // Deno would put U+FFFD in place of each character that it cannot read.
    if (!bytes || path.endsWith(".wasm") || isUtf8(bytes)) continue;
    throw new SyntaxError(`${relative(root, path)} is not UTF-8 text. Save it as UTF-8`);
  }

  // The graph lists none of its files when it is supplied, or is under some node_modules.
  const imported: string[] = Object.values(graph.resolutions).flatMap(Object.values);
  const usesOwn = imported.some((to) => to.startsWith(OWN_CODE.href));
  const own = usesOwn ? [fileURLToPath(OWN_CODE)] : [];
  const code = [...graph.modules, ...graph.packageFolders, ...nodeModulesNow(root), ...own];
  const sandbox = sandboxOf(grants, {
    ...place,
    code,
    foldersOfPackage: (name) => foldersOfPackage(name, graph, root),
  });
  // Members of a group must have equal grants, whichever of them imports a package.
  const granted = sandboxOf(grants, { ...place, foldersOfPackage: (name) => [`npm:${name}`] });

  const helpers = Object.keys(graph.commonJs).filter((module) => module !== url);
  const compiled = new Map<string, string>();
  const kept: KeptCode = {
    bytes: modules,
    exportNames: await exportNamesOf(helpers, root, flags),
    async javascript(path) {
      const config = changesIn(settings).length === 0 ? flags : ["--no-config"];
      const bytes = modules.get(path) ?? new Uint8Array();
      if (!compiled.has(path)) compiled.set(path, await transpile(path, bytes, root, config));
      return compiled.get(path)!;
    },
  };
  const importMap = importMapOf(graph);
  const locate: Program["locate"] = async () => {
    const changed = changesIn(modules).flatMap(([path, bytes]) => bytes ? [path] : []);
    const overlay = await overlayOf(graph, kept, changed);
    if (changesIn(settings).length === 0) return { flags, importMap, overlay };
    // Deno will not start with a broken deno.json or package.json.
    const installed = stampOf(join(root, "node_modules")) ? ["--node-modules-dir=manual"] : [];
    return { flags, fallback: ["--no-config", ...installed], importMap, overlay };
  };

  const hash = createHash("sha256").update(JSON.stringify([graph, sandbox]));
  // An upgrade changes package.json, and no path.
  const usesPackages = imported.some((to) => /^npm:|\/node_modules\//.test(to));
  const others = [...graph.assets, ...usesPackages ? [join(root, "package.json")] : []];
  for (const bytes of [...modules.values(), ...others.map(readIfThere)]) {
    hash.update(`${bytes?.length}:`).update(bytes ?? "");
  }
  const program: Program = {
    ...{ name, file: relative(root, path), url, shared, root, sandbox, locate },
    grants: grantHashesOf(granted),
    modules: new Map([...modules].map(([path, bytes]) => {
      const imports = graph.resolutions[pathToFileURL(path).href] ?? {};
      return [path, hashOf(imports, bytes)];
    })),
    spawns: imported.includes("node:child_process"),
    packageOf: (path) => packageOf(path, graph),
    aliasAdvice: aliasAdviceOf(root, graph.unresolved),
  };
  return {
    program,
    inertExports: () => inertExportsOf(program, graph, modules),
    startKey: hashOf([project.stamp, program.grants]),
    fingerprint: hash.digest("hex"),
    codeHash: codeHashOf(
      [...modules, ...contentsOf(graph.assets.filter((path) => !isSecret(path, place.secrets)))],
      imported,
    ),
    flaw: graph.flaw,
    filled: sharedPaths.filter((path) => modules.get(path)?.length),
  };
}

function hashOf(value: unknown, bytes?: Uint8Array): string {
  return createHash("sha256").update(JSON.stringify(value)).update(bytes ?? "").digest("base64");
}

/** The order of a list makes no difference. */
function grantHashesOf({ rules, variables, withheld }: Sandbox): Program["grants"] {
  const hashes = Object.entries(rules).map(([kind, { allow, deny, ignore }]) => [
    kind,
    hashOf([allow, deny, ignore].map((list) => list === true || [...new Set(list || [])].sort())),
  ]);
  return { ...Object.fromEntries(hashes), env: hashOf([variables, withheld]) };
}

function codeHashOf(files: [string, Uint8Array | undefined][], imported: string[]): string {
  const hash = createHash("sha256");
  hash.update(JSON.stringify(imported.filter((to) => /^(npm|jsr):/.test(to))));
  for (const [path, bytes] of files) {
    if (pathToFileURL(path).href.startsWith(OWN_CODE.href)) continue;
    hash.update(`${bytes?.length}:`).update(bytes ?? "");
  }
  return hash.digest("hex").slice(0, 12);
}

/** The project's own, and those of any workspace around it. */
function nodeModulesOf(root: string): string[] {
  const found = [join(root, "node_modules")];
  for (let folder = root; folder !== dirname(folder);) {
    const path = join(folder = dirname(folder), "node_modules");
    if (stampOf(path)) found.push(path);
  }
  return found;
}

/** Leads each import where it led when the graph was read. Relative ones lead there anyway. */
function importMapOf({ resolutions }: Graph): Location["importMap"] {
  const scopes = Object.entries(resolutions).flatMap(([module, imports]) => {
    const mapped = Object.entries(imports).filter(([name, to]) =>
      !/^\.*\//.test(name) || new URL(name, module).href !== to
    );
    return mapped.length > 0 ? [[module, Object.fromEntries(mapped)] as const] : [];
  });
  // Under the overlay's hooks, Deno prepares an npm package only if `imports` names it.
  const packages = scopes.flatMap(([, mapped]) => Object.entries<string>(mapped))
    .filter(([, to]) => to.startsWith("npm:"));
  return { imports: Object.fromEntries(packages), scopes: Object.fromEntries(scopes) };
}

function contentsOf(paths: string[]): Contents {
  return new Map(paths.map((path) => [path, readIfThere(path)]));
}

/** The entries whose files now hold something else. */
function changesIn(contents: Contents): [string, Uint8Array | undefined][] {
  return [...contents].filter(([path, before]) => {
    const now = readIfThere(path);
    return before && now ? Buffer.compare(before, now) !== 0 : before !== now;
  });
}
