// A function's `config` is checked in the host, which never runs its code. What JSON cannot carry
// arrives there as a symbol that describes it, so that an error can say what was found.

import { isRecord } from "../message/table.ts";

const OPAQUE = "\0opaque";
const MAX_DEPTH = 8;

/** The descriptions that `config` accepts in some places. */
export const A_FUNCTION = "a function";
export const A_POOL = "a pg.Pool";
export const A_SCHEMA = "a Standard Schema";

export function toPortable(value: unknown, depth: number = 0): unknown {
  const plain = value === null || value === undefined || typeof value === "string" ||
    typeof value === "boolean" || Number.isFinite(value);
  if (plain) return value;
  if (typeof Object(value)["~standard"]?.validate === "function") return { [OPAQUE]: A_SCHEMA };
  if (isPool(value)) return { [OPAQUE]: A_POOL };
  if (depth < MAX_DEPTH && Array.isArray(value)) {
    return value.map((item) => toPortable(item, depth + 1));
  }
  if (depth < MAX_DEPTH && isRecord(value)) {
    const entries = Object.entries(value).map(([key, item]) => [key, toPortable(item, depth + 1)]);
    return Object.fromEntries(entries);
  }
  return { [OPAQUE]: describe(value) };
}

export function fromPortable(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(fromPortable);
  if (!isRecord(value)) return value;
  if (OPAQUE in value) return Symbol(String(value[OPAQUE]));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, fromPortable(item)]));
}

/** A `pg.Client` has `connect` too, but is one connection that all calls would share. */
export function isPool(value: unknown): boolean {
  const { connect, totalCount } = Object(value);
  return typeof connect === "function" && typeof totalCount === "number";
}

function describe(value: unknown): string {
  if (typeof value === "function") return A_FUNCTION;
  if (typeof value === "object") return `a ${value?.constructor?.name ?? "value"}`;
  return typeof value === "bigint" ? `${value}n` : String(value);
}
