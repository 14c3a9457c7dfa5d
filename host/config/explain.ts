// Turns Zod's issues into sentences that name the key, the rule, the value and the likely fix.
// In the schemas that use this, an issue's message is the rule that completes "must be".

import { closest } from "fastest-levenshtein";
import { z } from "zod";
import { truncate } from "../message/bytes.ts";

type Path = readonly PropertyKey[];

/** Parses `value`, or throws an error with one sentence for each mistake. `root` names the value. */
export function parseOrExplain<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  root: string,
): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;

  const explain = (issue: z.core.$ZodIssue, parent: Path): string[] => {
    const path = [...parent, ...issue.path];
    if (issue.code === "invalid_union") {
      // If the value has the shape of just one alternative, that one's complaint is the useful one.
      const near = issue.errors.filter((issues) => !issues.some(isWrongShape));
      if (near.length === 1) return near[0].flatMap((inner) => explain(inner, path));
    }
    if (issue.code === "invalid_key") {
      const [parent, key, rule] = [path.slice(0, -1), path.at(-1), issue.issues[0].message];
      return [`Each key of ${label(root, parent)} must be ${rule}; got ${show(key)}`];
    }
    if (issue.code !== "unrecognized_keys") {
      return [`${label(root, path)} must be ${issue.message}; got ${show(at(value, path))}`];
    }
    const known = keysAt(schema, path);
    return issue.keys.map((key) =>
      `${label(root, [...path, key])} (set to ${show(at(value, [...path, key]))}) is not a ` +
      `known key. Did you mean "${nearest(key, known)}"?`
    );
  };
  const sentences = new Set(result.error.issues.flatMap((issue) => explain(issue, [])));
  throw new TypeError([...sentences].join("\n"));
}

/** The candidate that is spelled most like `word`, whatever the letter case. */
export function nearest(word: string, candidates: readonly string[]): string {
  const lower = candidates.map((candidate) => candidate.toLowerCase());
  return candidates[lower.indexOf(closest(word.toLowerCase(), lower))];
}

function isWrongShape({ code, path }: z.core.$ZodIssue): boolean {
  return path.length === 0 && (code === "invalid_type" || code === "invalid_value");
}

function keysAt(schema: z.core.$ZodType, path: Path): string[] {
  if (schema instanceof z.ZodUnion) return schema.options.flatMap((one) => keysAt(one, path));
  if (schema instanceof z.ZodRecord) return keysAt(schema.valueType, path.slice(1));
  if (schema instanceof z.ZodObject) {
    if (path.length === 0) return Object.keys(schema.shape);
    const inner = schema.shape[String(path[0])];
    return inner ? keysAt(inner, path.slice(1)) : [];
  }
  const { def } = schema._zod;
  return "innerType" in def ? keysAt(def.innerType as z.core.$ZodType, path) : [];
}

function at(value: unknown, path: Path): unknown {
  return path.reduce((inner, key) => (inner as Record<PropertyKey, unknown>)?.[key], value);
}

function label(root: string, path: Path): string {
  return z.core.toDotPath([root, ...path]);
}

function show(value: unknown): string {
  if (value === undefined) return "nothing";
  // See portable.ts.
  if (typeof value === "symbol") return value.description ?? "";
  return truncate(
    JSON.stringify(value, (_, item) => typeof item === "symbol" ? show(item) : item),
    120,
  );
}
