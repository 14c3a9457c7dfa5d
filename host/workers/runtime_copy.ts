// The code that a worker starts with. In the npm package it is a bundle. In a checkout it is some
// seventy TypeScript modules, for each of which Deno decodes a source map at every start, and Deno
// would read the modules that are imported on demand too. So there workers run a JavaScript copy,
// which runtime_link.ts puts together.

import { createHash } from "node:crypto";
import { readdirSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { getLogger } from "@logtape/logtape";
import { messageOf } from "../api/errors.ts";
import { readable, utf8 } from "../message/bytes.ts";
import { cacheFolder } from "./cache_folder.ts";

export interface Runtime {
  url: string;
  /** The folders that a worker must be allowed to read, to import modules on demand. */
  folders: string[];
}

export const RUNTIME: string = import.meta.resolve("../runtime/main.ts");

/** All that the runtime may import. */
const FOLDERS = ["runtime", "api", "async", "config", "ipc", "log", "message"];

/** The module "warren" exports from these, so a function and its worker must share one instance. */
const NOT_COPIED = ["api/call_error.ts", "api/errors.ts", "api/reply.ts"];

/** In a copy, this file gives the size of each of the others. */
const SIZES = "sizes.json";

const log = getLogger(["warren", "workers"]);

let current: Promise<Runtime> | undefined;

/** Never rejects: without a copy, as in a home that cannot be written, workers only start slower. */
export async function runtime(): Promise<Runtime> {
  const asItIs = { url: RUNTIME, folders: [] };
  if (!/^file:.*\.ts$/.test(RUNTIME)) return asItIs;
  const make = (): Promise<Runtime> =>
    copyOf(fileURLToPath(new URL("..", RUNTIME))).catch((error) => {
      log.debug("Workers run the runtime's TypeScript: {cause}", { cause: messageOf(error) });
      return asItIs;
    });
  const made = current ??= make();
  if ((await made).folders.every(isWhole)) return made;
  return current === made ? current = make() : current!;
}

async function copyOf(host: string): Promise<Runtime> {
  const cache = cacheFolder();
  if (!cache) throw new Error("There is no cache folder that Deno can be given");
  const folder = join(cache, nameOfCopy(host));
  if (!isWhole(folder)) await write(host, folder);
  return { url: pathToFileURL(join(folder, "runtime/main.mjs")).href, folders: [folder] };
}

function sourcesIn(host: string): string[] {
  return FOLDERS.flatMap((folder) =>
    readdirSync(join(host, folder), { recursive: true, encoding: "utf8" })
      .map((file) => join(folder, file))
  ).filter((file) => file.endsWith(".ts")).sort();
}

/** The name has a hash of all that the copy is made from, so an edit of Warren gets a new one. */
function nameOfCopy(host: string): string {
  const hash = createHash("sha256").update(`${host} ${Deno.version.deno}`);
  for (const file of [...sourcesIn(host), "workers/runtime_copy.ts", "workers/runtime_link.ts"]) {
    hash.update(`\0${file}\0`).update(Deno.readFileSync(join(host, file)));
  }
  return `runtime-${hash.digest("hex").slice(0, 16)}`;
}

/** A cache cleaner may remove some files and leave others, and a power cut may empty some. */
function isWhole(folder: string): boolean {
  try {
    const sizes = JSON.parse(Deno.readTextFileSync(join(folder, SIZES)));
    return Object.keys(sizes).every((file) =>
      Deno.statSync(`${folder}/${file}`).size === sizes[file]
    );
  } catch {
    return false;
  }
}

/** The folder is renamed into place, so that no host finds half of it. */
async function write(host: string, folder: string): Promise<void> {
  Deno.mkdirSync(dirname(folder), { recursive: true });
  const partial = Deno.makeTempDirSync({ dir: dirname(folder), prefix: "runtime-partial-" });
  try {
    await compile(host, partial);
    // Under the old hash, the new code would be served whenever the old is checked out again.
    if (nameOfCopy(host) !== basename(folder)) throw new Error("Warren changed as it was compiled");
    if (!isWhole(folder)) rmSync(folder, { recursive: true, force: true });
    Deno.renameSync(partial, folder);
  } catch (error) {
    Deno.removeSync(partial, { recursive: true });
    // Another host may have been faster.
    if (!isWhole(folder)) throw error;
  }
}

async function compile(host: string, folder: string): Promise<void> {
  const files = sourcesIn(host);
  const args = ["transpile", "--quiet", "--no-config", "--outdir", folder, ...files];
  const { success, stderr } = await new Deno.Command(Deno.execPath(), { args, cwd: host }).output();
  if (!success) throw new Error(readable(stderr));
  const compiled = new Map<string, string>();
  for (const file of files) {
    const path = join(folder, file.replace(/\.ts$/, ".js"));
    compiled.set(file, Deno.readTextFileSync(path));
    Deno.removeSync(path);
  }
  const outside = new Map(NOT_COPIED.map((file) => [file, pathToFileURL(join(host, file)).href]));
  // Loaded only now, since a copy is seldom made.
  const { link } = await import("./runtime_link.ts");
  const sizes: Record<string, number> = {};
  for (const [file, text] of link(compiled, outside)) {
    const code = utf8(text);
    Deno.writeFileSync(join(folder, file), code);
    sizes[file] = code.length;
  }
  Deno.writeTextFileSync(join(folder, SIZES), JSON.stringify(sizes));
}
