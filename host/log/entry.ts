import type { LogRecord } from "@logtape/logtape";
import type { LogLevel } from "../api/context.ts";
import { isRecord } from "../message/table.ts";

/** One record of the host's log, as it is written in JSON. */
export interface Entry {
  time: string;
  level: LogLevel;
  message: string;
  function?: string;
  [field: string]: unknown;
}

export function toEntry({ timestamp, level, message, properties }: LogRecord): Entry {
  const own = {
    time: new Date(timestamp).toISOString(),
    level: level === "warning"
      ? "warn"
      : level === "fatal"
      ? "error"
      : level === "trace"
      ? "debug"
      : level,
    message: redact(message.join("")),
  } as const;
  // First for their place in the line, and last so that no field can replace them.
  return { ...own, ...maskStrings(properties, redact), ...own };
}

/** Applies `mask` to every key, string and number in JSON data. A credential can be any of them. */
export function maskStrings<Data>(data: Data, mask: (text: string) => string): Data {
  const visit = (value: unknown): unknown => {
    if (typeof value === "string") return mask(value);
    if (typeof value === "number") return mask(`${value}`) === `${value}` ? value : "***";
    if (Array.isArray(value)) return value.map(visit);
    if (!isRecord(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [mask(key), visit(item)]));
  };
  return visit(data) as Data;
}

/** Hides the password of any URL in `text`. Database drivers like to quote theirs in errors. */
export function redact(text: string): string {
  return text.replace(/(:\/\/[^\s:/@]{0,256}:)[^\s/]{1,512}@/g, "$1***@");
}
