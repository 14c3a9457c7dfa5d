// Which keys of `warren.permissions` apply to a function: its name, and patterns such as "orders.*".

import { nearest } from "../config/explain.ts";

/**
 * From the widest to the function's own name. A pattern is a prefix and a `*`, so of any two that
 * match, one is the narrower, and the order of the keys in deno.json never matters.
 */
export function keysFor(name: string, keys: readonly string[]): string[] {
  const rank = (key: string): number => key.endsWith("*") ? key.length : Number.MAX_SAFE_INTEGER;
  return keys.filter((key) => matches(key, name)).sort((a, b) => rank(a) - rank(b));
}

/** What is wrong with `key`, if it applies to none of the functions `names`. */
export function strayKey(key: string, names: readonly string[]): string | undefined {
  if (key === "*" || names.some((name) => matches(key, name))) return undefined;
  if (key.slice(0, -1).includes("*")) {
    return `names "${key}", which matches no function. A * counts only at the end, as in "orders.*"`;
  }
  const isPattern = key.endsWith("*");
  const known = isPattern ? names.flatMap(patternsFor) : names;
  return `names "${key}", which ${isPattern ? "matches" : "is"} no function` +
    (known.length > 0 ? `. Did you mean "${nearest(key, known)}"?` : "");
}

function matches(key: string, name: string): boolean {
  return key.endsWith("*") ? name.startsWith(key.slice(0, -1)) : key === name;
}

/** The name itself, and a pattern for each folder that the function is in. */
function patternsFor(name: string): string[] {
  return [name, ...[...name.matchAll(/\./g)].map(({ index }) => `${name.slice(0, index)}.*`)];
}
