// The project's own files: `.env` and `deno.json`. No error here quotes them: they hold secrets.

import { parse, type ParseError, printParseErrorCode } from "jsonc-parser";
import { type Assignment, expand, type Variables } from "../workers/variables.ts";
import { parseEnvFile } from "./env_file.ts";
import { readIfThere } from "./scan.ts";

/** The variables in the host's own `.env`. */
export function readEnvFile(path: string): Variables {
  const environment = Deno.env.toObject();
  return expand(readAssignments(path, environment), environment).values;
}

/** The lines of a `.env`, not yet expanded. They may refer to `environment`. */
export function readAssignments(path: string, environment: Variables): Assignment[] {
  return parseEnvFile(path, readText(path) ?? "", environment);
}

/** Comments and trailing commas are allowed, as Deno allows them. */
export function readJsonFile(path: string): unknown {
  const text = readText(path) ?? "";
  const errors: ParseError[] = [];
  const value = parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors.length === 0) return value;
  const line = text.slice(0, errors[0].offset).split("\n").length;
  throw new SyntaxError(
    `${path}:${line}: this is not valid JSON (${printParseErrorCode(errors[0].error)})`,
  );
}

export function startsWithBom(path: string): boolean {
  return readIfThere(path)?.subarray(0, 3).toHex() === "efbbbf";
}

function readText(path: string): string | undefined {
  const bytes = readIfThere(path);
  try {
    return bytes && new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new SyntaxError(`${path} is not UTF-8 text. Save it as UTF-8`);
  }
}
