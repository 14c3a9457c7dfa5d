// A lineup is the functions that one worker loads. This says which can be in one, and what the
// worker needs in order to load them all.

import { Buffer } from "node:buffer";
import type { Overlay } from "../ipc/load.ts";
import { cacheFolder, isInCache } from "./cache_folder.ts";
import { type List, plus, type Rule, type Sandbox } from "./permissions.ts";
import type { Loadable, Location } from "./program.ts";

/** What two functions differ in, of all that holds for a whole process. */
export function differencesOf(one: Loadable, other: Loadable): string[] {
  const kinds = Object.keys(one.program.grants)
    .filter((kind) => one.program.grants[kind] !== other.program.grants[kind]);
  return one.settings.memory === other.settings.memory ? kinds : ["memory", ...kinds];
}

/**
 * Splits `members` into lineups, and puts each in the first that it fits. A process holds one
 * version of each module, so the last good version of a function may have to run apart.
 */
export function lineupsOf<Member extends Loadable>(members: readonly Member[]): Member[][] {
  const lineups: Member[][] = [];
  for (const member of members) {
    const lineup = lineups.find((others) => others.every((other) => canShare(member, other)));
    if (lineup) lineup.push(member);
    else lineups.push([member]);
  }
  return lineups;
}

function canShare(one: Loadable, other: Loadable): boolean {
  const { name, modules } = other.program;
  return one.program.name !== name && differencesOf(one, other).length === 0 &&
    [...one.program.modules].every(([path, hash]) => (modules.get(path) ?? hash) === hash);
}

/** The fields that name a lineup in the log. */
export function logFieldsOf([first, ...others]: readonly Loadable[]): Record<string, unknown> {
  return others.length > 0 ? { group: first.settings.group } : { function: first.program.name };
}

/**
 * The members' sandboxes differ only in the code that each may read, and the packages that each
 * reaches. `runtime` has the folders of the worker's own code, and `closed` the addresses that no
 * grant opens.
 */
export function sandboxFor(
  lineup: readonly Loadable[],
  runtime: string[],
  closed: string[],
): Sandbox {
  const { sandbox } = lineup[0].program;
  const union = (kind: "read" | "ffi", part: "allow" | "deny"): List => {
    const lists = lineup.map(({ program }) => program.sandbox.rules[kind][part]);
    return lists.includes(true) ||
      [...new Set(lists.flatMap((list) => Array.isArray(list) ? list : []))];
  };
  const read = { ...sandbox.rules.read, allow: plus(union("read", "allow"), runtime) };
  const ffi = { ...sandbox.rules.ffi, allow: union("ffi", "allow"), deny: union("ffi", "deny") };
  const net = { ...sandbox.rules.net, deny: plus(sandbox.rules.net.deny, closed) };
  const write = withoutCache(sandbox.rules.write);
  return { ...sandbox, rules: { ...sandbox.rules, read, write, net, ffi } };
}

/** Code that a function wrote to the cache would run with the grants of every other function. */
function withoutCache({ allow, deny, ignore }: Rule): Rule {
  const cache = cacheFolder();
  // In Deno, the longer of an allowed and a denied path wins.
  if (Array.isArray(allow)) allow = allow.filter((path) => !isInCache(path));
  return { allow, deny: plus(deny, cache ? [cache] : []), ignore };
}

export interface LineupLocation {
  flags: string[];
  /** Tried next if a worker cannot start with `flags`. */
  fallback?: string[];
  overlay?: Overlay;
}

export function locationFor(locations: Location[]): LineupLocation {
  const overlay = overlayFor(locations.map(({ overlay }) => overlay));
  const { flags, fallback } = locations.find(({ fallback }) => fallback) ?? locations[0];
  if (!fallback) return { flags, overlay };
  const pinned = importMapFlag(locations.map(({ importMap }) => importMap));
  return { flags: [...flags, pinned], fallback: [...fallback, pinned], overlay };
}

/** Undefined if the disk has all that they need. */
function overlayFor(overlays: Overlay[]): Overlay | undefined {
  const overlay: Overlay = {
    resolutions: mergeScopes(overlays.map(({ resolutions }) => resolutions)),
    external: [...new Set(overlays.flatMap(({ external }) => external))],
    aliases: Object.assign({}, ...overlays.map(({ aliases }) => aliases)),
    sources: Object.assign({}, ...overlays.map(({ sources }) => sources)),
  };
  return Object.keys({ ...overlay.resolutions, ...overlay.sources }).length > 0
    ? overlay
    : undefined;
}

function importMapFlag(maps: Location["importMap"][]): string {
  const map = JSON.stringify({
    imports: Object.assign({}, ...maps.map(({ imports }) => imports)),
    scopes: mergeScopes(maps.map(({ scopes }) => scopes)),
  });
  return `--import-map=data:application/json;base64,${Buffer.from(map).toString("base64")}`;
}

function mergeScopes(all: Overlay["resolutions"][]): Overlay["resolutions"] {
  const merged: Overlay["resolutions"] = {};
  for (const [url, imports] of all.flatMap((scopes) => Object.entries(scopes))) {
    merged[url] = { ...merged[url], ...imports };
  }
  return merged;
}
