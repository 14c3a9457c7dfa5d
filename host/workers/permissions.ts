// What a function may touch, by the grants in deno.json.

import { resolve } from "node:path";
import { z } from "zod";
import { type Assignment, expand, isReserved, type Variables } from "./variables.ts";

const list = z.union(
  [z.boolean(), z.array(z.string("a string").min(1, "a string that is not empty"))],
  "true, false or a list",
);
const grant = z.union([
  ...list.options,
  z.strictObject({ allow: list.optional(), deny: list.optional(), ignore: list.optional() }),
], "true, false, a list, or { allow, deny }").optional();

/** In `ffi`, an entry that starts with this names a package. */
const NPM = "npm:";
const PACKAGE = /^npm:(@[\w.~-]+\/)?\w[\w.~-]*$/;

/** The shape of one of Deno's permission sets. */
export const permissionSetSchema = z.strictObject({
  all: z.boolean("true or false").optional(),
  read: grant,
  write: grant,
  net: grant,
  env: grant,
  run: grant,
  ffi: grant.refine(
    (given) =>
      (Array.isArray(given) ? given : Object.values(given ?? {}).flat())
        .every((entry) => !`${entry}`.startsWith(NPM) || PACKAGE.test(`${entry}`)),
    'paths, or packages without a version, such as "npm:sharp"',
  ),
  sys: grant,
  import: grant,
}, "an object");

export type PermissionSet = z.output<typeof permissionSetSchema>;

export type List = z.output<typeof list>;
export type Kind = Exclude<keyof PermissionSet, "all">;
export type Rule = { allow: List; deny: List; ignore: List };

export interface Sandbox {
  /** The paths that no grant opens. */
  secrets: string[];
  rules: Record<Exclude<Kind, "env">, Rule>;
  /** The grants as deno.json states them for this function. */
  stated: Partial<Record<Kind, Partial<Rule>>>;
  /** All of the function's environment. */
  variables: Variables;
  /** Variables that are set and that it does not see, each with the names that `env` would need. */
  withheld: Record<string, string[]>;
  /** What Deno needs to find its cache and registries. The worker deletes these before it loads. */
  denoVariables: Variables;
}

/** What the host knows about where a function lives. */
export interface FunctionLocation {
  root: string;
  /** The functions folder. */
  folder: string;
  /** The local code that the function imports. */
  code: string[];
  /** Where an npm package and its platform packages are installed. */
  foldersOfPackage(name: string): string[];
  /** Never readable or writable, whatever is granted. */
  secrets: string[];
  /** From `functions/.env`. */
  functionVariables: Assignment[];
  /** The host's environment, with the project's `.env`. */
  hostVariables: Variables;
}

/** These describe the host's shell and terminal. Libraries probe them, so a read is not reported. */
const SHELL_VARIABLES =
  /^(HOME|PATH|PWD|SHELL|USER|LOGNAME|HOSTNAME|TE?MP|TMPDIR|LANG|LC_\w+|XDG_\w+|CI|(COLOR)?TERM\w*|TMUX|(NO|FORCE)_COLOR)$/;
const DENO_VARIABLES =
  /^(HOME|XDG_CACHE_HOME|DENO_DIR|DENO_CERT|DENO_TLS_CA_STORE|JSR_URL|NPM_CONFIG_REGISTRY)$/i;

/**
 * Facts about the machine that common packages read as they load. Left out are its addresses, the
 * user's account, its disks, and all that changes anything.
 */
const HARMLESS_SYS = [
  ...["hostname", "osRelease", "osUptime", "cpus", "loadavg", "systemMemoryInfo"],
  ...["uid", "gid", "homedir"],
];

/** Each of `sets` overrides those before it, key by key. */
export function sandboxOf(sets: readonly PermissionSet[], location: FunctionLocation): Sandbox {
  const stated: Sandbox["stated"] = {};
  const rule = (kind: Kind, fallback: List = false): Rule => {
    const given = sets.reduce<NonNullable<PermissionSet[Kind]>>(
      (wider, set) => set[kind] ?? set.all ?? wider,
      fallback,
    );
    const parts = typeof given === "object" && !Array.isArray(given) ? given : { allow: given };
    stated[kind] = parts;
    return { allow: fallback, deny: false, ignore: false, ...parts };
  };
  // In Deno, the longer of an allowed and a denied path wins.
  const open = (entries: List): List =>
    Array.isArray(entries) ? entries.filter((path) => !isSecret(path, location.secrets)) : entries;
  const files = (kind: Kind, fallback?: List): Rule => {
    const pathsOf = (entry: string): string[] =>
      kind === "ffi" && entry.startsWith(NPM)
        ? location.foldersOfPackage(entry.slice(NPM.length))
        : [resolve(location.root, entry)];
    const paths = (entries: List): List =>
      Array.isArray(entries) ? entries.flatMap(pathsOf) : entries;
    const { allow, deny, ignore } = rule(kind, fallback);
    const denied = plus(paths(deny), location.secrets);
    return { allow: open(paths(allow)), deny: denied, ignore: paths(ignore) };
  };
  const read = files("read", []);
  if (read.deny === true) [read.allow, read.deny] = [false, location.secrets];
  read.allow = open(plus(read.allow, [...read.allow ? [location.folder] : [], ...location.code]));
  const write = withoutBlanketDenial(files("write"));
  const net = withoutBlanketDenial(rule("net", true));
  const ffi = files("ffi");
  const sys = rule("sys", []);
  // A native package picks its binary by `process.report`, which lists the machine's addresses.
  // Its library could read those anyway.
  const forLibraries = Array.isArray(stated.ffi?.allow) ? stated.ffi.allow[0] : stated.ffi?.allow;
  sys.allow &&= plus(sys.allow, [...HARMLESS_SYS, ...forLibraries ? ["networkInterfaces"] : []]);

  return {
    secrets: location.secrets,
    rules: {
      read,
      write,
      net,
      run: rule("run"),
      ffi,
      sys,
      import: rule("import"),
    },
    stated,
    ...environmentOf(rule("env", []), location),
    denoVariables: {
      // Deno looks up the programs that it may run when it starts.
      ...pick(location.hostVariables, (name) => DENO_VARIABLES.test(name) || name === "PATH"),
      ...tracingVariables(),
      NO_COLOR: "1",
      DENO_NO_UPDATE_CHECK: "1",
    },
  };
}

function environmentOf(
  env: Rule,
  location: FunctionLocation,
): Pick<Sandbox, "variables" | "withheld"> {
  // A variable that deno.json denies explicitly is hidden on purpose, and needs no warning.
  const wanted = (name: string): boolean =>
    env.allow !== false && !lists(env.deny, name) && !lists(env.ignore, name);
  const open = (name: string): boolean => wanted(name) && !isReserved(name);
  const granted = pick(location.hostVariables, (name) => open(name) && lists(env.allow, name));
  // Expand only from granted variables, or `${NAME}` could reveal any of the host's secrets.
  const own = expand(location.functionVariables.filter(({ name }) => open(name)), granted);
  const variables = { ...pick(own.values, open), ...granted };
  const all = [
    ...Object.keys(location.hostVariables),
    ...location.functionVariables.map(({ name }) => name),
  ];
  const withheld = all.filter((name) =>
    !Object.hasOwn(variables, name) && wanted(name) && !SHELL_VARIABLES.test(name)
  );
  const needs = withheld.sort().map((name) => [name, own.missing.get(name) ?? [name]]);
  return { variables, withheld: Object.fromEntries(needs) };
}

/** A worker exports the spans of its own `fetch` calls, with the host's settings. */
function tracingVariables(): Variables {
  if (!/^(1|true)$/.test(Deno.env.get("OTEL_DENO") ?? "")) return {};
  return {
    // A worker that is killed loses what it has not sent.
    OTEL_BSP_SCHEDULE_DELAY: "500",
    ...pick(Deno.env.toObject(), (name) => name.startsWith("OTEL_")),
    // Its console goes to the host's log, which hides what is secret.
    OTEL_DENO_CONSOLE: "ignore",
  };
}

/** A worker starts with the host's values of these, or Deno would not find its cache. */
const SET_LATE = /^(HOME|XDG_CACHE_HOME)$/;

export function startingVariables({ variables, denoVariables }: Sandbox): Variables {
  return { ...denoVariables, ...pick(variables, (name) => !SET_LATE.test(name)) };
}

export function lateVariables({ variables }: Sandbox): Variables {
  return pick(variables, (name) => SET_LATE.test(name));
}

/** The names that a worker must delete from its environment before it loads the function. */
export function hiddenVariables({ rules, variables, denoVariables }: Sandbox): string[] {
  // A function that may run programs needs PATH to find them.
  const needed = (name: string): boolean => name === "PATH" && rules.run.allow !== false;
  return Object.keys(denoVariables).filter((name) => !(name in variables) && !needed(name));
}

export function isSecret(path: string, secrets: readonly string[]): boolean {
  return secrets.some((secret) => `${path}/`.startsWith(`${secret}/`));
}

/** Denying everything would deny the worker its socket too. Allowing nothing does not. */
function withoutBlanketDenial(rule: Rule): Rule {
  return rule.deny === true ? { ...rule, allow: false, deny: false } : rule;
}

export function plus(entries: List, more: string[]): List {
  return entries === true || [...entries || [], ...more];
}

function lists(entries: List, name: string): boolean {
  if (!Array.isArray(entries)) return entries;
  return entries.some((entry) =>
    entry.endsWith("*") ? name.startsWith(entry.slice(0, -1)) : name === entry
  );
}

/** Sorted, since Deno lists the environment in a new order each time, and sandboxes are compared. */
function pick(variables: Variables, wanted: (name: string) => boolean): Variables {
  const names = Object.keys(variables).filter(wanted).sort();
  return Object.fromEntries(names.map((name) => [name, variables[name]]));
}
