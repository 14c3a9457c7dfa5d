import { writeJson } from "./write_json.ts";

/** Past this depth a value is probably a cycle, which write_json.ts can name. */
const QUICK_DEPTH = 64;

/** `JSON.stringify`, but a bigint is bare digits and a lossy value is a `Refusal`: `bad_output`. */
export function stringifyJson(value: unknown): string {
  return stringifyWithin(value, Infinity);
}

/** Gives up with `too_large` once the text is sure to pass `maxBody`. It may still pass it. */
export function stringifyWithin(value: unknown, maxBody: number): string {
  try {
    if (roomAfter(value, Math.min(maxBody, 2 ** 30), 0) >= 0) return JSON.stringify(value);
  } catch {
    // A getter threw. The careful writer finds out where.
  }
  return writeJson(value, maxBody);
}

/**
 * The room left after a value, counting the least it can take. Negative if it does not fit, or if
 * it holds anything other than the plain data that `JSON.stringify` is known to get right.
 */
function roomAfter(value: unknown, room: number, depth: number): number {
  if (typeof value === "string") return room - value.length - 2;
  if (typeof value === "number") return Number.isFinite(value) ? room - 1 : -1;
  if (typeof value === "boolean" || value === null) return room - 4;
  if (typeof value !== "object" || depth > QUICK_DEPTH) return -1;

  const object = value as Record<string, unknown>;
  if (object.toJSON !== undefined) {
    const date = value instanceof Date && value.toJSON === Date.prototype.toJSON;
    return date && !Number.isNaN(value.getTime()) ? room - 26 : -1;
  }
  room -= 2;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length && room >= 0; index++) {
      room = roomAfter(value[index], room, depth + 1);
    }
    return room;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype || Symbol.asyncIterator in value) return -1;
  if (Symbol.iterator in value) return -1;
  for (const key in object) {
    const member = object[key];
    if (member !== undefined) room = roomAfter(member, room - key.length, depth + 1);
    if (room < 0) break;
  }
  return room;
}
