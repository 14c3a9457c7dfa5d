// The exports of a function whose modules are all inert, as a worker would report them. They come
// from the very bytes that its workers will run, so they cannot be stale.

import { stripTypeScriptTypes } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { functionOf, hooksOf } from "../config/exports.ts";
import { fromPortable, toPortable } from "../config/portable.ts";
import type { Exports } from "../ipc/load.ts";
import { readable } from "../message/bytes.ts";
import { permissionFlags } from "../workers/permission_flags.ts";
import type { Program } from "../workers/program.ts";
import { packageTypeOf } from "./commonjs.ts";
import { type Graph, WARREN } from "./graph.ts";
import type { Namespace } from "./inert_module.ts";
import type { KeptCode } from "./overlay.ts";
import { perTurn } from "./per_turn.ts";

/** Past this many bytes of source, a worker is the quicker way, and keeps the host's thread free. */
const MAX_SOURCE = 128 * 1024;

/** A few constants that name each other can make a `config` of any size. */
const MAX_CONFIG = 100_000;

/** Deno loads a declaration file, such as "a.d.ts" or "a.d.css.ts", as an empty module. */
const DECLARATION_FILE = /\.d\.([^/]*\.)?m?ts$/i;

/** Its parser is loaded only for a project that has a use for it. */
let evaluator: Promise<typeof import("./inert_module.ts")> | undefined;

const packageTypeNow = perTurn(packageTypeOf, dirname);

/** Undefined if only a worker can tell. That goes for every mistake too, which a worker then names. */
export async function inertExportsOf(
  { url, shared, sandbox, root }: Program,
  graph: Graph,
  bytes: KeptCode["bytes"],
): Promise<Exports | undefined> {
  const imported: string[] = Object.values(graph.resolutions).flatMap(Object.values);
  if (imported.some((to) => !to.startsWith("file:"))) return undefined;
  // These could keep a worker from reading the function's own code.
  if (sandbox.stated.read?.deny || sandbox.stated.read?.ignore) return undefined;
  const { exportsOfInert } = await (evaluator ??= import("./inert_module.ts"));
  const namespaces = new Map<string, Namespace | undefined>();
  if (imported.includes(WARREN)) namespaces.set(WARREN, await import(WARREN));

  let sourceLeft = MAX_SOURCE;
  const load = (url: string, type?: string): Namespace => {
    const known = namespaces.get(url);
    if (known && !type) return known;
    if (namespaces.has(url)) throw new TypeError("The imports form a cycle");
    const path = fileURLToPath(url);
    const content = bytes.get(path);
    if (!content || (sourceLeft -= content.length) < 0) throw new RangeError("No source to read");
    const text = readable(content);
    if (type === "json" && path.endsWith(".json")) return { default: JSON.parse(text) };
    const isEsModule = !(url in graph.commonJs) && packageTypeNow(path) !== "commonjs";
    if (type || !isEsModule || !/\.m?[jt]s$/.test(path) || DECLARATION_FILE.test(path)) {
      throw new TypeError("No ES module");
    }
    namespaces.set(url, undefined);
    const namespace = exportsOfInert(
      path.endsWith("ts") ? stripTypeScriptTypes(text) : text,
      (specifier, type) => load(graph.resolutions[url][specifier], type),
    );
    namespaces.set(url, namespace);
    return namespace;
  };

  try {
    // This throws for a path that Deno cannot be given.
    permissionFlags(sandbox, root, "");
    const above = shared.map(({ file, url }) => ({ file, namespace: load(url) }));
    const module = functionOf(load(url), above);
    // A schema's own code gives its JSON Schema.
    if (module.config?.input || module.config?.output || !isSmall(module.config)) return undefined;
    const { config } = JSON.parse(JSON.stringify({ config: toPortable(module.config) }));
    return { config: fromPortable(config), schemas: {}, hooks: hooksOf(module) };
  } catch {
    return undefined;
  }
}

function isSmall(config: unknown): boolean {
  let left = MAX_CONFIG;
  const fits = (value: unknown): boolean =>
    (left -= typeof value === "string" ? value.length + 1 : 1) > 0 &&
    (typeof value !== "object" || Object.entries(value ?? {}).flat().every(fits));
  return fits(config);
}
