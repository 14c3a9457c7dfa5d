// The code that a worker starts with. In the npm package it is a bundle. In a checkout it is some
// seventy TypeScript modules, for each of which Deno decodes a source map at every start, and Deno
// would read the modules that are imported on demand too. So there workers run a JavaScript copy.

import { createHash } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, relative } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { getLogger } from "@logtape/logtape";
import { messageOf } from "../api/errors.ts";
import { readable } from "../message/bytes.ts";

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

/** What `deno transpile` writes for an import or export from a file, and for `import()` of one. */
const STATIC_IMPORT = /\b(from |import )"(\.[^"]+\.ts)"/g;
const DYNAMIC_IMPORT = /\bimport\("(\.[^"]+)"\)/g;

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
  if ((await made).folders.every((folder) => existsSync(folder))) return made;
  // Someone has cleared the cache.
  return current === made ? current = make() : current!;
}

/** The copy is named by a hash of what it is made from, so an edit of Warren gets a new one. */
async function copyOf(host: string): Promise<Runtime> {
  const files = FOLDERS.flatMap((folder) =>
    readdirSync(join(host, folder), { recursive: true, encoding: "utf8" })
      .map((file) => join(folder, file))
  ).filter((file) => file.endsWith(".ts")).sort();
  const hash = createHash("sha256").update(`${host} ${Deno.version.deno}`);
  for (const file of [...files, "workers/runtime_copy.ts"]) {
    hash.update(`\0${file}\0`).update(Deno.readFileSync(join(host, file)));
  }
  const folder = join(cacheFolder(), `runtime-${hash.digest("hex").slice(0, 16)}`);
  if (folder.includes(",")) throw new Error(`Deno cannot be given the comma in ${folder}`);
  if (!existsSync(folder)) await write(host, files, folder);
  return { url: pathToFileURL(join(folder, "runtime/main.mjs")).href, folders: [folder] };
}

function cacheFolder(): string {
  return join(Deno.env.get("XDG_CACHE_HOME") || join(homedir(), ".cache"), "warren");
}

/** The folder is renamed into place, so that no host finds half of it. */
async function write(host: string, files: string[], folder: string): Promise<void> {
  Deno.mkdirSync(dirname(folder), { recursive: true });
  const partial = Deno.makeTempDirSync({ dir: dirname(folder), prefix: "runtime-partial-" });
  try {
    const args = ["transpile", "--quiet", "--no-config", "--outdir", partial, ...files];
    const { success, stderr } = await new Deno.Command(Deno.execPath(), { args, cwd: host })
      .output();
    if (!success) throw new Error(readable(stderr));
    for (const file of files) {
      const stem = join(partial, file.replace(/\.ts$/, ""));
      // As `.js`, a package.json above the cache could make it CommonJS.
      Deno.writeTextFileSync(
        `${stem}.mjs`,
        relinked(Deno.readTextFileSync(`${stem}.js`), host, file),
      );
      Deno.removeSync(`${stem}.js`);
    }
    Deno.renameSync(partial, folder);
  } catch (error) {
    Deno.removeSync(partial, { recursive: true });
    // Another host may have been faster.
    if (!existsSync(folder)) throw error;
  }
}

/** `code`, which was compiled from `file`, with its imports leading to where their modules are. */
function relinked(code: string, host: string, file: string): string {
  const linkTo = (specifier: string): string => {
    const path = join(host, dirname(file), specifier);
    const isCopied = !NOT_COPIED.includes(relative(host, path));
    return JSON.stringify(isCopied ? specifier.replace(/\.ts$/, ".mjs") : pathToFileURL(path).href);
  };
  return code.replace(STATIC_IMPORT, (_, start, specifier) => start + linkTo(specifier))
    // Deno reads a module before it is needed, if it can see its name in the source.
    .replace(DYNAMIC_IMPORT, (_, specifier) => `import(String(${linkTo(specifier)}))`);
}
