// One version of a function's code, held in memory, so that its workers can still start after the
// files on disk have been broken or deleted.

import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { join, relative } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { importFlags, sandboxOf, type Surroundings } from "../workers/permissions.ts";
import type { Program } from "../workers/process.ts";
import { graphOf } from "./graph.ts";
import { permissionsOf, type Project } from "./project.ts";
import { readIfThere } from "./scan.ts";
import { readJsonFile } from "./text_files.ts";

export interface Source {
  program: Program;
  /** The same for two readings only if they would behave the same. */
  fingerprint: string;
}

type Contents = Map<string, Uint8Array | undefined>;

const OWN_CODE = fileURLToPath(new URL("..", import.meta.url));

/** `willRead` is told of each file before it is read, so that no later change is missed. */
export async function readSource(
  project: Project,
  name: string,
  path: string,
  willRead: (paths: string[]) => void,
): Promise<Source> {
  const { root, configFile } = project;
  const url = pathToFileURL(path).href;
  const grants = [permissionsOf(project, "*"), permissionsOf(project, name)] as const;
  const configFlags = configFile ? ["--config", configFile] : [];

  willRead(project.importFiles);
  const settings = contentsOf(project.importFiles);
  const mayImport = importFlags(sandboxOf(...grants, surroundingsOf(project, [])));
  const graph = await graphOf(url, root, [...configFlags, ...mayImport]);
  willRead([...graph.modules, ...graph.assets]);
  const modules = contentsOf(graph.modules);

  const usesOwn = Object.keys(graph.supplied).length > 0;
  const code = [...graph.modules, join(root, "node_modules"), ...usesOwn ? [OWN_CODE] : []];
  const sandbox = sandboxOf(...grants, surroundingsOf(project, code));

  const locate: Program["locate"] = () => {
    const changed = changesIn(modules);
    const remapped = changesIn(settings).length > 0;
    const flags = remapped && !isUsable(configFile) ? ["--no-config"] : configFlags;
    if (changed.length === 0 && !remapped) {
      return { flags, overlay: usesOwn ? { resolutions: graph.supplied, sources: {} } : undefined };
    }
    const sources = Object.fromEntries(
      changed.flatMap(([path, bytes]) =>
        bytes ? [[pathToFileURL(path).href, bytes.toBase64()]] : []
      ),
    );
    return {
      flags,
      overlay: { resolutions: remapped ? graph.resolutions : graph.supplied, sources },
    };
  };

  const hash = createHash("sha256").update(JSON.stringify([graph, sandbox]));
  for (const bytes of [...modules.values(), ...graph.assets.map(readIfThere)]) {
    hash.update(`${bytes?.length}:`).update(bytes ?? "");
  }
  return {
    program: { name, file: relative(root, path), url, root, sandbox, locate },
    fingerprint: hash.digest("hex"),
  };
}

function surroundingsOf(project: Project, code: string[]): Surroundings {
  const { root, folder, functionVariables, hostVariables } = project;
  const secrets = [join(root, ".env"), join(root, ".warren"), join(folder, ".env")];
  return { root, folder, code, secrets, functionVariables, hostVariables };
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

function isUsable(configFile: string | undefined): boolean {
  try {
    return !configFile || readJsonFile(configFile) !== undefined;
  } catch {
    return false;
  }
}
