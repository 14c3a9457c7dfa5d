// Where the npm package of a grant such as "npm:sharp" is installed, with its platform packages.

import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { parse } from "jsonc-parser";
import { readable } from "../message/bytes.ts";
import type { Graph } from "./graph.ts";
import { readIfThere, realOf } from "./scan.ts";

interface Manifest {
  name?: string;
  dependencies?: object;
  optionalDependencies?: object;
  peerDependencies?: object;
}

/** The innermost package's folder, in the URL of one of its files. */
const IN_NODE_MODULES = /^file:.*\/node_modules\/(@[^/]+\/)?[^/]+/;

/** One installed copy of a package. */
interface Installed {
  name?: string;
  folder: string;
  /** The folders of its optional dependencies, which is how it ships a binary for each platform. */
  optional: string[];
}

/** The folders of each copy of `name` that the function can reach, and of its platform packages. */
export function foldersOfPackage(name: string, graph: Graph, root: string): string[] {
  // An import by a computed name is in no graph, so the project's own copy counts too.
  const copies = reachable(graph, installedFrom(name, root)).filter((one) => one.name === name);
  return [...new Set(copies.flatMap(({ folder, optional }) => [folder, ...optional]))].sort();
}

/** The package whose grant would cover the file at `path`. */
export function packageOf(path: string, graph: Graph): string | undefined {
  const all = reachable(graph);
  const holds = (folder: string): boolean => path.startsWith(`${folder}/`);
  const [own] = all.map(({ folder }) => folder).filter(holds).sort().reverse();
  return (all.find(({ optional }) => optional.includes(own)) ??
    all.find(({ folder }) => folder === own))?.name;
}

/** The packages that the function imports, the one in `also`, and all that those depend on. */
function reachable(graph: Graph, also?: string): Installed[] {
  const resolve = (name: string, from: string): string[] => {
    const installed = installedFrom(name, from);
    if (installed) return [installed];
    return graph.packages.filter((one) => one.name === name).flatMap((one) =>
      realOf(one.folder) ?? []
    );
  };
  const imported: string[] = Object.values(graph.resolutions).flatMap(Object.values);
  const reached = new Set([
    ...also ? [also] : [],
    ...graph.packages.flatMap(({ folder }) => realOf(folder) ?? []),
    ...imported.flatMap((url) => {
      const [folder] = url.match(IN_NODE_MODULES) ?? [];
      return folder && realOf(fileURLToPath(folder)) || [];
    }),
  ]);
  const found: Installed[] = [];
  for (const folder of reached) {
    const manifest = manifestIn(folder);
    const foldersOf = (dependencies: object = {}): string[] =>
      Object.keys(Object(dependencies)).flatMap((dependency) => resolve(dependency, folder));
    const optional = foldersOf(manifest.optionalDependencies);
    const others = foldersOf({ ...manifest.dependencies, ...manifest.peerDependencies });
    for (const next of [...optional, ...others]) reached.add(next);
    found.push({ name: manifest.name, folder, optional });
  }
  return found;
}

/** As Node looks for a package. Deno loads a library by its path once links are followed. */
function installedFrom(name: string, folder: string): string | undefined {
  return realOf(join(folder, "node_modules", name)) ??
    (folder === dirname(folder) ? undefined : installedFrom(name, dirname(folder)));
}

function manifestIn(folder: string): Manifest {
  return Object(parse(readable(readIfThere(join(folder, "package.json"))) ?? ""));
}
