// A line of JSON that a function printed through a logging library, such as pino or winston.

import type { LogLevel } from "../api/context.ts";
import { LOG_LEVELS, type LogRecord } from "./record.ts";

/** What each logging library calls a level: pino's and bunyan's numbers, and the usual names. */
const LEVELS: Record<LogLevel, string[]> = {
  debug: ["10", "20", "trace", "debug", "silly", "verbose"],
  info: ["30", "info", "notice", "http"],
  warn: ["40", "warn", "warning"],
  error: ["50", "60", "error", "fatal", "critical", "crit", "alert", "emerg", "emergency"],
};

/** Undefined unless `text` is a JSON object that names its level. */
export function readLibraryLine(text: string): LogRecord | undefined {
  const fields = parseObject(text);
  if (!fields) return undefined;
  const stated = String(take(fields, "level", "severity")).toLowerCase();
  const level = LOG_LEVELS.find((one) => LEVELS[one].includes(stated));
  const message = take(fields, "msg", "message") ?? "";
  return level &&
    { level, message: typeof message === "string" ? message : JSON.stringify(message), fields };
}

/** Removes the first of `keys` that `fields` has, and returns its value. */
function take(fields: Record<string, unknown>, ...keys: string[]): unknown {
  const key = keys.find((key) => key in fields);
  if (key === undefined) return undefined;
  const value = fields[key];
  delete fields[key];
  return value;
}

function parseObject(text: string): Record<string, unknown> | undefined {
  if (!text.startsWith("{")) return undefined;
  try {
    return JSON.parse(text, keepDigits);
  } catch {
    return undefined;
  }
}

/** A 64-bit id would be rounded, so it is logged as text. */
function keepDigits(_: string, value: unknown, context?: { source?: string }): unknown {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? context?.source : value;
}
