import { relative } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf } from "../api/errors.ts";
import { formatSize } from "../api/units.ts";
import type { Settings } from "../config/settings.ts";
import { toSettings } from "../config/to_settings.ts";
import type { Exports, JsonSchemas } from "../ipc/load.ts";
import { retryableFailure } from "../message/outcome.ts";
import type { Launcher } from "../workers/launcher.ts";
import { LoadError } from "../workers/load_error.ts";
import { residentBytes } from "../workers/memory.ts";
import type { Place } from "./project.ts";
import type { Source } from "./source.ts";

/** A function that has loaded, and whose `config` is valid. */
export interface Definition extends Source {
  settings: Settings;
  schemas: JsonSchemas;
}

/** Why a function does not serve, or does not serve its latest version. */
export interface Problem {
  /** Starts with the file's name. */
  message: string;
  stack?: string;
  /** The problem may go away without an edit, as when top-level code cannot reach its database. */
  passing: boolean;
}

/** The limits of the first load, which is how the host learns the function's own. */
const FIRST_LOAD = { timeout: 1, maxBody: 1, memory: 2 ** 31 };

/** For each `startKey`, whether a worker has been seen to start with those grants. */
const trials = new Map<string, Promise<boolean>>();

/** Learns a function's `config`: from its source if that proves it, and else by loading it. */
export async function define(launcher: Launcher, source: Source): Promise<Definition> {
  const inert = await source.inertExports();
  if (!inert) return await defineByLoading(launcher, source);
  const definition = definitionOf(launcher, source, inert);
  // Only Deno can tell whether it takes these grants. One worker answers that for all who have them.
  const trial = trials.get(source.startKey);
  if (trial && await trial) return definition;
  const loaded = defineByLoading(launcher, source);
  trials.set(source.startKey, loaded.then(() => true, () => false));
  return await loaded;
}

/**
 * The throwaway worker runs no `onStop`: it has served no call, and a hook that saved its empty
 * state could overwrite a real worker's.
 */
async function defineByLoading(launcher: Launcher, source: Source): Promise<Definition> {
  const load = async (settings: typeof FIRST_LOAD): Promise<Exports & { size: number }> => {
    const alone = { program: source.program, settings };
    const { process, failures } = await launcher.launch([alone], "describe");
    if (!process) throw failures.get(alone);
    const size = await residentBytes(process.pid);
    process.kill(retryableFailure("crashed", "Its config has been read"));
    return { ...process.exports.get(alone)!, size };
  };
  const { size, ...exports } = await load(FIRST_LOAD);
  const definition = definitionOf(launcher, source, exports);
  const { memory } = definition.settings;
  // Load it again under its own memory limit, since some of the first size may have been garbage.
  if (size > memory && (await load({ ...FIRST_LOAD, memory })).size > memory) {
    throw new RangeError(`Its top-level code uses more than its memory of ${formatSize(memory)}`);
  }
  return definition;
}

function definitionOf({ inspector }: Launcher, source: Source, exports: Exports): Definition {
  if (source.flaw) throw new SyntaxError(source.flaw);
  const settings = toSettings(source.program.name, exports.config, exports.hooks);
  // A debugger needs a worker to attach to, before the first call and between calls.
  if (settings.name === inspector?.name) settings.idle = false;
  return { ...source, settings, schemas: exports.schemas };
}

/** The one file of a function. Throws if two files give the same name. */
export function onlyFile({ root }: Place, name: string, paths: readonly string[]): string {
  if (paths.length === 1) return paths[0];
  const others = paths.slice(1).map((path) => relative(root, path)).join(" and ");
  throw new TypeError(`${others} would be the function "${name}" too. Rename one of them`);
}

export function problemOf({ root }: Place, path: string, error: unknown): Problem {
  const shorten = (text: string): string => text.replaceAll(`${pathToFileURL(root).href}/`, "");
  const passing = error instanceof LoadError;
  const message = `${relative(root, path)}: ${shorten(messageOf(error))}`;
  return { message, stack: passing && error.trace ? shorten(error.trace) : undefined, passing };
}
