// The project's own files: `.env` and `deno.json`. No error here quotes them: they hold secrets.

import { parseEnv } from "node:util";
import { parse, type ParseError, printParseErrorCode } from "jsonc-parser";
import { readIfThere } from "./scan.ts";

const QUOTED = /^[^#=\n]*=[ \t]*(?:"[^"]*"|'[^']*'|`[^`]*`)[ \t]*(?:#.*)?$/;

/** One line of `.env`, or several if a quoted value spans them. */
const ENTRY = new RegExp(`${QUOTED.source}|^.*$`, "gm");

/** An entry at a time, since the parser skips what it cannot read and can run on past a line. */
export function readEnvFile(path: string): Record<string, string> {
  const text = readText(path)?.replace(/\r\n?/g, "\n") ?? "";
  const variables: Record<string, string> = {};
  for (const { 0: found, index } of text.matchAll(ENTRY)) {
    const entry = found.trim().replace(/^export\s+(?=\w)/, "");
    const fault = faultIn(entry);
    if (fault) throw new SyntaxError(`${path}:${lineAt(text, index)}: ${fault}`);
    Object.assign(variables, parseEnv(entry));
  }
  return variables;
}

function faultIn(entry: string): string | undefined {
  if (/^(#|$)/.test(entry)) return undefined;
  const [, value] = /^[\w.-]+\s*=(.*)/s.exec(entry) ?? [];
  if (value === undefined) return "this line is not NAME=value";
  if (QUOTED.test(entry)) return undefined;
  if (/^\s*["'`]/.test(value)) {
    return "this value does not end at its closing quote. Enclose it in another kind of quote";
  }
  if (/^[^#]*(?<!\s)#/.test(value)) {
    return "# could be part of the value or start a comment. Quote the value, or put a space before #";
  }
}

function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}

/** Comments and trailing commas are allowed, as Deno allows them. */
export function readJsonFile(path: string): unknown {
  const text = readText(path) ?? "";
  const errors: ParseError[] = [];
  const value = parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors.length === 0) return value;
  const line = lineAt(text, errors[0].offset);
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
