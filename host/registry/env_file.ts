// Reads a `.env` file. No error here quotes a value: they are secrets.

import { parseEnv } from "node:util";
import { type Assignment, isReserved, type Variables } from "../workers/variables.ts";

const QUOTED = /^[^#=\n]*=[ \t]*(?:"[^"]*"|'[^']*'|`[^`]*`)[ \t]*(?:#.*)?$/;

/** One line of `.env`, or several if a quoted value spans them. */
const ENTRY = new RegExp(`${QUOTED.source}|^.*$`, "gm");

/** In these quotes a `$` has no meaning. */
const LITERAL = /^[^=]*=[ \t]*['`]/;

/** An escaped `\${`, a `${NAME}` with or without a shell's operator, or a bare `$NAME`. */
const DOLLAR = /(\\\$\{|\$\{[a-z_]\w*(?::?[-=?+][^}]*)?\}|\$[a-z]\w*)/i;

const KEEP = "To keep the $ as it is, put the value in single quotes";

/**
 * The parser gets one entry at a time, since it skips what it cannot read, can run on past a line,
 * and does not tell which quotes a value had. A value may refer to `environment` and to earlier
 * lines.
 */
export function parseEnvFile(path: string, content: string, environment: Variables): Assignment[] {
  const text = content.replace(/\r\n?/g, "\n");
  const known = new Set(Object.keys(environment));
  const assignments: Assignment[] = [];
  for (const { 0: found, index } of text.matchAll(ENTRY)) {
    const entry = found.trim().replace(/^export\s+(?=\w)/, "");
    if (/^(#|$)/.test(entry)) continue;
    try {
      checkEntry(entry);
      for (const [name, value = ""] of Object.entries(parseEnv(entry))) {
        const parts = LITERAL.test(entry) ? [value] : partsOf(name, value, known);
        assignments.push({ name, parts });
        known.add(name);
      }
    } catch (cause) {
      throw new SyntaxError(`${path}:${text.slice(0, index).split("\n").length}: ${cause}`);
    }
  }
  return assignments;
}

function checkEntry(entry: string): void {
  const [, value] = /^[\w.-]+\s*=(.*)/s.exec(entry) ?? [];
  if (value === undefined) throw "this line is not NAME=value";
  if (QUOTED.test(entry)) return;
  if (/^\s*["'`]/.test(value)) {
    throw "this value does not end at its closing quote. Enclose it in another kind of quote";
  }
  if (/^[^#]*(?<!\s)#/.test(value)) {
    throw "# could be part of the value or start a comment. Quote the value, or put a space before #";
  }
}

function partsOf(name: string, value: string, known: Set<string>): Assignment["parts"] {
  // `split` puts each match at an odd index.
  return value.split(DOLLAR).map((piece, index) => {
    if (index % 2 === 0) return piece;
    if (piece === "\\${") return "${";
    if (piece[1] !== "{") {
      // Deno would expand it, and so cut every password that has a `$`.
      if (!known.has(piece.slice(1))) return piece;
      throw `a $ in ${name} is followed by a variable's name. To expand it, write \${NAME}. ${KEEP}`;
    }
    const variable = piece.slice(2, -1);
    if (/\W/.test(variable)) {
      throw `\${...} in ${name} can hold only a name. Set the default on an earlier line. ${KEEP}`;
    }
    if (isReserved(variable) && !isReserved(name)) {
      throw `${name} refers to AMQP_URL or a WARREN_ setting, which no function may see`;
    }
    if (known.has(variable)) return { variable };
    throw `\${...} in ${name} names a variable that no earlier line and no environment sets. ${KEEP}`;
  });
}
