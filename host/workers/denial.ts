// Deno's advice, such as "run again with the --allow-write flag", is of no use to a function. This
// replaces it with the fix that works in Warren.

import { resolve } from "node:path";
import { isInCache } from "./cache_folder.ts";
import { grantFor } from "./grants.ts";
import { isSecret, type Kind } from "./permissions.ts";
import type { Program } from "./program.ts";
import { isReserved } from "./variables.ts";

const DENIAL = /Requires (\w+) access(?: to (.+?))?, run again with the --allow-\w+ flag/g;

/** A function that may run nothing has no PATH, and Deno looks at that before the permission. */
const NO_PATH = /Failed to spawn '(.+?)': no path to search[\w ]*|spawn(?:Sync)? (\S+) ENOENT/g;

/** How Node's modules report a denial. */
const NO_LOOKUP = /getaddrinfo EPERM (\S+)/g;
const NO_COMMAND = /(?<=\. )It was not started$/;

/** Deno asks for more kinds of `sys` access than these, but starts only with these in a list. */
const LISTABLE_SYS = new Set([
  ...["hostname", "osRelease", "osUptime", "loadavg", "networkInterfaces", "systemMemoryInfo"],
  ...["uid", "gid", "getegid", "username", "userInfo", "homedir", "cpus", "statfs"],
  ...["getPriority", "setPriority"],
]);

const UNKNOWN_IMPORT = /Import "(.+?)" not a dependency.*(?:\n +hint: .*)?/g;

/** Each of Deno's messages with what to put in its place, where `$&` is the message itself. */
const ADVICE: [RegExp, string][] = [
  [/run with --sloppy-imports/g, 'add "unstable": ["sloppy-imports"] to deno.json'],
  [/unknown sys descriptor: '\w+'/g, '$&. Deno grants that only by "sys": true'],
  [
    /\b(?:module|exports|require) is not defined|\.js' does not provide an export named '\w+'/g,
    '$&. If the file is CommonJS, name it .cjs or .cts, or set "type": "commonjs" in package.json',
  ],
  [
    /\bReact is not defined/g,
    '$&. Name a JSX library in deno.json: "compilerOptions": { "jsx": "react-jsx", ' +
    '"jsxImportSource": "npm:preact" }',
  ],
];

export function explainDenial(text: string, program: Program): string {
  const explained = ADVICE.reduce((text, advice) => text.replace(...advice), text)
    .replace(DENIAL, (_, kind, what = "") => explain(kind, what, program))
    .replace(NO_LOOKUP, (_, host) => explain("net", `"${host}"`, program))
    .replace(UNKNOWN_IMPORT, (message, name) => program.aliasAdvice.get(name) ?? message);
  if (program.sandbox.rules.run.allow !== false) return explained;
  return explained
    .replace(NO_PATH, (_, ofDeno, ofNode) => explain("run", `"${ofDeno ?? ofNode}"`, program))
    .replace(NO_COMMAND, () => explain("run", "", program));
}

/** The warning for a function that has read `variable`. Undefined unless that is withheld. */
export function explainWithheld(variable: string, { name, sandbox }: Program): string | undefined {
  if (!Object.hasOwn(sandbox.withheld, variable)) return undefined;
  const needed = sandbox.withheld[variable];
  const unset = `The function "${name}" read ${variable}, and found it unset`;
  if (isReserved(variable)) return `${unset}: it is out of every function's reach`;
  const cause = needed[0] === variable
    ? "it is set for the host, and not granted"
    : `in functions/.env it refers to ${needed.join(" and ")}, for which it has no grant`;
  return `${unset}: ${cause}. ${grantFor(name, sandbox, "env", needed)}`;
}

/** `what` is a name in quotes, or a placeholder such as <TMP>. */
function explain(kind: Kind | "all", what: string, program: Program): string {
  const { name, root, sandbox } = program;
  const denied = `The function "${name}" has no ${kind} access${what && ` to ${what}`}`;
  const target = what.startsWith('"') ? what.slice(1, -1) : undefined;
  const path = target && /^(read|write|ffi)$/.test(kind) && resolve(root, target);
  const isClosed = path && (isSecret(path, sandbox.secrets) || kind === "write" && isInCache(path));
  if (kind === "all" || isClosed) {
    return `${denied}, which is out of every function's reach`;
  }
  // A library's path has its package's version in it, and would change at each upgrade.
  const owner = kind === "ffi" && path && program.packageOf(path);
  if (owner) return `${denied}. ${grantFor(name, sandbox, kind, [`npm:${owner}`])}`;
  const listable = target !== undefined && (kind !== "sys" || LISTABLE_SYS.has(target));
  // Deno cannot be given a name with a comma, so the grant is for the folder above.
  const entry = target?.replace(`${root}/`, "./").replace(/[^/]*,.*/, "") || ".";
  return `${denied}. ${grantFor(name, sandbox, kind, listable ? [entry] : undefined)}`;
}
