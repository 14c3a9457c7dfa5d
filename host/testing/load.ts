// Imports a folder's functions into the test's process, and puts the stand-ins beside them.

import { statSync } from "node:fs";
import { dirname, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { CallError } from "../api/call_error.ts";
import type { Context } from "../api/context.ts";
import { messageOf, PermanentError } from "../api/errors.ts";
import { unlessAborted } from "../async/abort.ts";
import { type FunctionModule, functionOf, hooksOf } from "../config/exports.ts";
import { fromPortable, toPortable } from "../config/portable.ts";
import type { Settings } from "../config/settings.ts";
import { toSettings } from "../config/to_settings.ts";
import { conflictsAmong } from "../registry/conflicts.ts";
import { scan } from "../registry/scan.ts";
import type { TestHostOptions } from "./api.ts";
import type { StandIn } from "./sent.ts";
import { importSharedFiles } from "./shared_files.ts";

export interface Loaded {
  file: string;
  settings: Settings;
  /** Undefined for a queue that nobody answers. */
  module?: FunctionModule;
  /** It stands in for another service. */
  isOutside: boolean;
}

/** Throws at the first function that a host would refuse. */
export async function loadFolder(
  folder: string,
  calls: NonNullable<TestHostOptions["calls"]>,
): Promise<Loaded[]> {
  const found = statSync(folder, { throwIfNoEntry: false })?.isDirectory() && scan(folder);
  if (!found || found.size === 0) throw new TypeError(`There are no functions in ${folder}`);
  const all: Loaded[] = [];
  for (const [name, paths] of found) {
    const [file, other] = paths.map((path) => relative(dirname(folder), path));
    try {
      if (other) throw new TypeError(`${other} would be the function "${name}" too`);
      const shared = await importSharedFiles(folder, paths[0]);
      const module = functionOf(await import(pathToFileURL(paths[0]).href), shared);
      const settings = toSettings(name, fromPortable(toPortable(module.config)), hooksOf(module));
      all.push({ file, settings, module, isOutside: false });
    } catch (cause) {
      throw new TypeError(`${file}: ${messageOf(cause)}`, { cause });
    }
  }
  const claimants = all.map(({ file, settings }) => ({ file, wanted: settings }));
  for (const [{ file }, conflict] of conflictsAmong(claimants)) {
    throw new TypeError(`${file}: ${conflict.message}`);
  }

  for (const [name, standIn] of Object.entries(calls)) {
    if (standIn !== null && typeof standIn !== "function") {
      throw new TypeError(`calls["${name}"] must be a function or null; got ${typeof standIn}`);
    }
    const replaced = all.find(({ settings }) => settings.name === name) ??
      all.find(({ settings }) => settings.queue.name === name);
    // The worker takes its envelope from the module.
    const config = { envelope: replaced?.settings.envelope };
    const module = standIn ? functionOf({ default: handlerOf(standIn), config }) : undefined;
    const plain = toSettings("stand-in", { retry: false });
    if (replaced) {
      Object.assign(replaced, { module, settings: { ...plain, ...contractOf(replaced.settings) } });
    } else {
      const settings = { ...plain, name, queue: { ...plain.queue, name } };
      all.push({ file: name, settings, module, isOutside: true });
    }
  }
  return all;
}

/** How callers reach a function and what they exchange with it, which its stand-in must keep. */
function contractOf(settings: Settings): Partial<Settings> {
  const { name, queue, bindings, broadcast, http, envelope, body, maxBody, reply } = settings;
  return { name, queue, bindings, broadcast, http, envelope, body, maxBody, reply };
}

/** A stand-in is not waited for once its caller has given up. */
function handlerOf(standIn: StandIn): (input: unknown, context: Context) => Promise<unknown> {
  return (input, { signal }) =>
    unlessAborted((async () => await standIn(input))(), signal).catch((thrown) => {
      if (!(thrown instanceof CallError)) throw thrown;
      throw new PermanentError(thrown.message, { code: thrown.code, status: thrown.status });
    });
}
