import { join, resolve } from "node:path";
import { z } from "zod";
import { messageOf } from "../api/errors.ts";
import { parseOrExplain } from "../config/explain.ts";
import { type PermissionSet, permissionSetSchema } from "../workers/permissions.ts";
import type { Assignment, Variables } from "../workers/variables.ts";
import { keysFor } from "./permission_keys.ts";
import { readIfThere, stampOf } from "./scan.ts";
import { readAssignments, readEnvFile, readJsonFile, startsWithBom } from "./text_files.ts";

export interface Place {
  /** The working directory. */
  root: string;
  /** The functions folder. */
  folder: string;
}

/** What a project says about all of its functions. */
export interface Project extends Place {
  /** The path of its deno.json or deno.jsonc. */
  configFile?: string;
  /** The files that decide where an import leads. */
  importFiles: string[];
  /**
   * Permissions by function name or pattern. `permissionsOf` checks them, so that one mistake stops
   * only the functions that it is about.
   */
  permissions: Record<string, unknown>;
  functionVariables: Assignment[];
  hostVariables: Variables;
  /** The stamps of its `projectFiles`, taken before they were read. */
  stamp: string;
  /** The project files that were there and not empty. */
  filled: string[];
}

const warrenSchema = z.strictObject({
  permissions: z.record(z.string(), z.unknown(), "an object").optional(),
}, "an object");

/** The files that `readProject` reads, or would if they were there. */
export function projectFiles({ root, folder }: Place): string[] {
  const names = ["deno.json", "deno.jsonc", "package.json", ".env"];
  return [...names.map((name) => join(root, name)), join(folder, ".env")];
}

export function projectStamp(place: Place): string {
  return projectFiles(place).map(stampOf).join();
}

/** Throws an error that names the file if one is not valid. */
export function readProject(place: Place): Project {
  const files = projectFiles(place);
  const stamp = projectStamp(place);
  const [json, jsonc, packageFile, hostEnv, functionEnv] = files;
  const configFile = [json, jsonc].find(stampOf);
  const marked = [configFile, packageFile].find((path) => path && startsWithBom(path));
  if (marked) {
    throw new SyntaxError(
      `${marked} starts with a BOM, which Deno cannot read. Save it without one`,
    );
  }
  const config: Record<string, unknown> = Object(configFile && readJsonFile(configFile));
  const importMap = typeof config.importMap === "string" && resolve(place.root, config.importMap);
  const hostVariables = { ...readEnvFile(hostEnv), ...Deno.env.toObject() };
  const project = {
    ...place,
    stamp,
    filled: files.filter((path) => readIfThere(path)?.length),
    configFile,
    importFiles: [json, jsonc, packageFile, ...importMap ? [importMap] : []],
    functionVariables: readAssignments(functionEnv, hostVariables),
    hostVariables,
  };
  // Deno ignores keys that it does not know, so nothing else would notice this.
  const misspelt = Object.keys(config).find((key) =>
    key !== "warren" && /^\s*warren\s*$/i.test(key)
  );
  if (misspelt) {
    throw new TypeError(`${configFile}: the key "${misspelt}" must be written "warren"`);
  }
  const { permissions = {} } = explained(configFile, warrenSchema, config.warren ?? {}, "warren");
  const result = { ...project, permissions };
  permissionsOf(result, "*");
  return result;
}

/** The sets that apply to a function, from the widest to its own. */
export function permissionsOf({ permissions, configFile }: Project, name: string): PermissionSet[] {
  return keysFor(name, Object.keys(permissions)).map((key) => {
    const schema = z.object({ permissions: z.object({ [key]: permissionSetSchema }) });
    return explained(configFile, schema, { permissions }, "warren").permissions[key];
  });
}

function explained<Schema extends z.ZodType>(
  file: string | undefined,
  ...parse: [schema: Schema, value: unknown, root: string]
): z.output<Schema> {
  try {
    return parseOrExplain(...parse);
  } catch (error) {
    throw new TypeError(`${file}: ${messageOf(error)}`);
  }
}
