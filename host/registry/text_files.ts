// The project's own files: `.env` and `deno.json`. No error here quotes them: they hold secrets.

import { parseEnv } from "node:util";
import { parse, type ParseError, printParseErrorCode } from "jsonc-parser";
import { readIfThere } from "./scan.ts";

export function readEnvFile(path: string): Record<string, string> {
  const text = readText(path)?.replace(/\r\n?/g, "\n") ?? "";
  const variables = parseEnv(text) as Record<string, string>;
  // The parser skips a line that it cannot read. Outside quotes, that would drop a setting unseen.
  const unquoted = text.replace(/=[ \t]*(["'`])[^]*?\1/g, (value) => value.replace(/[^=\n]/g, ""));
  const bad = unquoted.split("\n").findIndex((line) =>
    !/^\s*(#|$|(export\s+)?[\w.-]+\s*=)/.test(line)
  );
  if (bad >= 0) throw new SyntaxError(`${path}:${bad + 1}: this line is not NAME=value`);
  return { ...variables };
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

function readText(path: string): string | undefined {
  const bytes = readIfThere(path);
  try {
    return bytes && new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new SyntaxError(`${path} is not UTF-8 text. Save it as UTF-8`);
  }
}
