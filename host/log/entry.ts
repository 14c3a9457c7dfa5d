import type { LogRecord } from "@logtape/logtape";
import type { LogLevel } from "../api/context.ts";
import { maskStrings, redact } from "./mask.ts";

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
