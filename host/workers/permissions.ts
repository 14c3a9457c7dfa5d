// What a function may touch: from the grants in deno.json to the flags of its workers.

import { resolve } from "node:path";
import { z } from "zod";

const list = z.union(
  [z.boolean(), z.array(z.string("a string").min(1, "a string that is not empty"))],
  "true, false or a list",
);
const grant = z.union([
  ...list.options,
  z.strictObject({ allow: list.optional(), deny: list.optional(), ignore: list.optional() }),
], "true, false, a list, or { allow, deny }").optional();

/** The shape of one of Deno's permission sets. */
export const permissionSetSchema = z.strictObject({
  all: z.boolean("true or false").optional(),
  ...{ read: grant, write: grant, net: grant, env: grant },
  ...{ run: grant, ffi: grant, sys: grant, import: grant },
}, "an object");

export type PermissionSet = z.output<typeof permissionSetSchema>;

type List = z.output<typeof list>;
type Kind = Exclude<keyof PermissionSet, "all">;
type Rule = { allow: List; deny: List; ignore: List };
type Variables = Record<string, string>;

export interface Sandbox {
  rules: Record<Exclude<Kind, "env">, Rule>;
  /** All of the function's environment. */
  variables: Variables;
  /** What Deno needs to find its cache and registries. The worker deletes these before it loads. */
  denoVariables: Variables;
}

/** What the host knows about the place where a function lives. */
export interface Surroundings {
  root: string;
  /** The functions folder. */
  folder: string;
  /** The local code that the function imports. */
  code: string[];
  /** Never readable or writable, whatever is granted. */
  secrets: string[];
  /** From `functions/.env`. */
  functionVariables: Variables;
  /** The host's environment, with the project's `.env`. */
  hostVariables: Variables;
}

const NEVER = /^(AMQP_URL$|WARREN_)/i;
const FOR_DENO =
  /^(HOME|XDG_CACHE_HOME|DENO_DIR|DENO_CERT|DENO_TLS_CA_STORE|JSR_URL|NPM_CONFIG_REGISTRY)$/i;

/** A function's own set overrides the default one, `"*"`, key by key. */
export function sandboxOf(
  everyone: PermissionSet = {},
  own: PermissionSet = {},
  place: Surroundings,
): Sandbox {
  const rule = (kind: Kind, fallback: List = false): Rule => {
    const stated = own[kind] ?? own.all ?? everyone[kind] ?? everyone.all ?? fallback;
    const parts = typeof stated === "object" && !Array.isArray(stated) ? stated : { allow: stated };
    return { allow: fallback, deny: false, ignore: false, ...parts };
  };
  const paths = (entries: List): List =>
    Array.isArray(entries) ? entries.map((path) => resolve(place.root, path)) : entries;
  const files = (kind: Kind, fallback?: List): Rule => {
    const { allow, deny, ignore } = rule(kind, fallback);
    return { allow: paths(allow), deny: plus(paths(deny), place.secrets), ignore: paths(ignore) };
  };
  const read = files("read", []);
  if (read.deny === true) [read.allow, read.deny] = [false, place.secrets];
  read.allow = plus(read.allow, [...read.allow ? [place.folder] : [], ...place.code]);
  const write = withoutBlanketDenial(files("write"));
  const net = withoutBlanketDenial(rule("net", true));

  const env = rule("env", []);
  const granted = (name: string): boolean =>
    env.allow !== false && !NEVER.test(name) && !lists(env.deny, name) && !lists(env.ignore, name);
  const variables = {
    ...pick(place.functionVariables, granted),
    ...pick(place.hostVariables, (name) => granted(name) && lists(env.allow, name)),
  };
  return {
    rules: {
      read,
      write,
      net,
      run: rule("run"),
      ffi: files("ffi"),
      sys: rule("sys"),
      import: rule("import"),
    },
    variables,
    denoVariables: {
      // Deno looks up the programs that it may run when it starts.
      ...pick(place.hostVariables, (name) => FOR_DENO.test(name) || name === "PATH"),
      NO_COLOR: "1",
      DENO_NO_UPDATE_CHECK: "1",
    },
  };
}

/** The names that a worker must delete from its environment before it loads the function. */
export function hiddenVariables({ rules, variables, denoVariables }: Sandbox): string[] {
  // A function that may run programs needs PATH to find them.
  const needed = (name: string): boolean => name === "PATH" && rules.run.allow !== false;
  return Object.keys(denoVariables).filter((name) => !(name in variables) && !needed(name));
}

/** `socket` is the path by which the worker reaches the host. It is gone once it has. */
export function permissionFlags({ rules }: Sandbox, socket: string): string[] {
  const forSocket: Partial<Record<string, string>> = {
    read: socket,
    write: socket,
    net: `unix:${socket}`,
  };
  const flags = Object.entries(rules).flatMap(([kind, { allow, deny, ignore }]) => [
    flag(`--allow-${kind}`, forSocket[kind] ? plus(allow, [forSocket[kind]]) : allow),
    flag(`--deny-${kind}`, deny),
    flag(`--ignore-${kind}`, kind === "read" && ignore),
  ]);
  // The environment holds only what was granted, so anything else reads as unset.
  return ["--allow-env", ...flags.filter(Boolean)];
}

/** For `deno info`, which checks remote imports as a worker would. */
export function importFlags({ rules }: Sandbox): string[] {
  const { allow, deny } = rules.import;
  return [flag("--allow-import", allow), flag("--deny-import", deny)].filter(Boolean);
}

/** Rewrites Deno's "run again with the --allow-write flag" as the line that deno.json needs. */
export function explainDenial(name: string, text: string): string {
  const denial = /Requires (\w+) access(?: to (.+?))?, run again with the --allow-\w+ flag/g;
  return text.replace(denial, (_, kind: string, what: string = "") => {
    const denied = `The function "${name}" has no ${kind} access${what && ` to ${what}`}`;
    if (kind === "all" || /(\.env|\.warren(\/.*)?)"$/.test(what)) {
      return `${denied}, which is out of every function's reach`;
    }
    const value = what.startsWith('"') ? `[${JSON.stringify(what.slice(1, -1))}]` : "true";
    return `${denied}. To grant it, add this to deno.json: ` +
      `"warren": { "permissions": { ${JSON.stringify(name)}: { "${kind}": ${value} } } }`;
  });
}

/** Denying everything would deny the worker its socket too. Allowing nothing does not. */
function withoutBlanketDenial(rule: Rule): Rule {
  return rule.deny === true ? { ...rule, allow: false, deny: false } : rule;
}

function plus(entries: List, more: string[]): List {
  return entries === true || [...entries || [], ...more];
}

function lists(entries: List, name: string): boolean {
  if (!Array.isArray(entries)) return entries;
  return entries.some((entry) =>
    entry.endsWith("*") ? name.startsWith(entry.slice(0, -1)) : name === entry
  );
}

function pick(variables: Variables, wanted: (name: string) => boolean): Variables {
  return Object.fromEntries(Object.entries(variables).filter(([name]) => wanted(name)));
}

function flag(name: string, entries: List): string {
  if (entries === true) return name;
  if (!entries || entries.length === 0) return "";
  return `${name}=${entries.map((entry) => entry.replaceAll(",", ",,")).join(",")}`;
}
