import type { LogLevel } from "../api/context.ts";

export const LOG_LEVELS = ["debug", "info", "warn", "error"] as const satisfies LogLevel[];

/** What a function or the host logs, from the call that writes it to each place that shows it. */
export interface LogRecord {
  level: LogLevel;
  message: string;
  fields: Record<string, unknown>;
}

/** A record that has reached the host's log. `fields.function` names the function that it is about. */
export interface StampedRecord extends LogRecord {
  time: string;
  /** A function's code wrote it, and not the host. */
  byFunction: boolean;
}

/** Each field that has a value and is to be shown, as `name=value`. */
export function formatFields(
  fields: LogRecord["fields"],
  isShown: (name: string) => boolean,
): string[] {
  return Object.entries(fields)
    .filter(([name, value]) => value !== undefined && isShown(name))
    .map(([name, value]) => `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`);
}
