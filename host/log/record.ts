import type { LogLevel } from "../api/context.ts";

/** What a function or the host logs. */
export interface LogRecord {
  level: LogLevel;
  message: string;
  fields: Record<string, unknown>;
}
