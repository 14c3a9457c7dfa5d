import type { LogRecord } from "@logtape/logtape";
import type { LogLevel } from "./context.ts";

/** One record of the host's log, as it is written in JSON. */
export interface Entry {
  time: string;
  level: LogLevel;
  message: string;
  function?: string;
  [field: string]: unknown;
}

export function toEntry({ timestamp, level, message, properties }: LogRecord): Entry {
  const fields = Object.entries(properties)
    .map(([name, value]) => [name, typeof value === "string" ? redact(value) : value]);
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
  return { ...own, ...Object.fromEntries(fields), ...own };
}

/** Hides the password of any URL in `text`. Database drivers like to quote theirs in errors. */
export function redact(text: string): string {
  return text.replace(/(:\/\/[^\s:/@]{0,256}:)[^\s/]{1,512}@/g, "$1***@");
}
