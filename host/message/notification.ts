import { Refusal } from "../api/errors.ts";
import type { Headers } from "../api/message.ts";
import { utf8 } from "./bytes.ts";
import { HEADER } from "./header_names.ts";
import { MAX_NAME } from "./workflow/limits.ts";

/** The headers that make a message an event for one run. */
export function notificationHeaders(id: unknown, event: unknown): Headers {
  return {
    [HEADER.run]: requireName("A run's id", id),
    [HEADER.event]: requireName("An event's name", event),
  };
}

/** `value` as a run's id or a name. A whole number is taken as its digits. */
export function requireName(what: string, value: unknown): string {
  const usable = typeof value === "string" || typeof value === "bigint" ||
    Number.isSafeInteger(value);
  const text = usable ? String(value) : "";
  const bytes = text.length > MAX_NAME ? text.length : utf8(text).length;
  if (bytes > 0 && bytes <= MAX_NAME && text.isWellFormed()) return text;
  const found = !usable
    ? value === undefined || value === null ? value : `a ${typeof value}`
    : text.isWellFormed()
    ? `${bytes} bytes`
    : "a lone surrogate";
  throw new Refusal("bad_input", `${what} must be text of 1 to ${MAX_NAME} bytes; got ${found}`);
}
