// Rewrites Deno's "run again with the --allow-write flag" as the line that deno.json needs.

import { resolve } from "node:path";
import { isSecret } from "./permissions.ts";
import type { Program } from "./process.ts";

const DENIAL = /Requires (\w+) access(?: to (.+?))?, run again with the --allow-\w+ flag/g;

/** A function that may run nothing has no PATH, and Deno looks at that before the permission. */
const NO_PATH = /Failed to spawn '(.+?)': no path to search[\w ]*/g;

/** What Node's modules make of a denial. */
const NO_LOOKUP = /getaddrinfo EPERM (\S+)/g;
const NO_COMMAND = /(?<=\. )It was not started$/;

const SLOPPY = /run with --sloppy-imports/g;

export function explainDenial(text: string, program: Program): string {
  const explained = text.replace(DENIAL, (_, kind, what = "") => explain(kind, what, program))
    .replace(NO_LOOKUP, (_, host) => explain("net", `"${host}"`, program))
    .replace(SLOPPY, 'add "unstable": ["sloppy-imports"] to deno.json');
  if (program.sandbox.rules.run.allow !== false) return explained;
  return explained.replace(NO_PATH, (_, command) => explain("run", `"${command}"`, program))
    .replace(NO_COMMAND, () => explain("run", "", program));
}

/** `what` is in quotes if it is a name, and else stands for one, as <TMP> does. */
function explain(kind: string, what: string, { name, root, sandbox }: Program): string {
  const denied = `The function "${name}" has no ${kind} access${what && ` to ${what}`}`;
  const target = what.startsWith('"') ? what.slice(1, -1) : undefined;
  const path = target && /^(read|write|ffi)$/.test(kind) && resolve(root, target);
  if (kind === "all" || (path && isSecret(path, sandbox.secrets))) {
    return `${denied}, which is out of every function's reach`;
  }
  // Deno cannot be given a name with a comma, so the grant is for the folder above.
  const entry = target?.replace(`${root}/`, "./").replace(/[^/]*,.*/, "");
  const value = entry === undefined ? "true" : JSON.stringify([entry || "."]);
  return `${denied}. To grant it, add this to deno.json: ` +
    `"warren": { "permissions": { ${JSON.stringify(name)}: { "${kind}": ${value} } } }`;
}
