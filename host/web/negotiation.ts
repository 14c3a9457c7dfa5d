// What a request's headers say about the answer that it wants.

import { parseAccept } from "hono/utils/accept";
import { isJsonType } from "../message/body/mod.ts";

/** Whether `Accept` names JSON, and ranks no kind of text above it. A wildcard does not name it. */
export function asksForJson(accept: string): boolean {
  const ranges = parseAccept(accept.toLowerCase());
  const quality = (matches: (type: string) => boolean): number =>
    ranges.find(({ type }) => matches(type))?.q ?? 0;
  const json = quality(isJsonType);
  return json > 0 && json >= quality((type) => type.startsWith("text/"));
}

/** Whether `Accept` names `type`. A wildcard does not name it. */
export function accepts(accept: string, type: string): boolean {
  return parseAccept(accept.toLowerCase()).some((range) => range.type === type && range.q > 0);
}

/** Reads `Prefer`, of RFC 7240. `wait` is in milliseconds. */
export function preferencesOf(prefer: string): { respondAsync: boolean; wait: number } {
  return {
    respondAsync: /(^|,)\s*respond-async\s*($|[,;])/i.test(prefer),
    wait: Number(/(?:^|,)\s*wait\s*=\s*"?(\d+)/i.exec(prefer)?.[1]) * 1000 || Infinity,
  };
}
