import type * as LogTape from "@logtape/logtape";
import { maskRecord, redact } from "./mask.ts";
import type { StampedRecord } from "./record.ts";

const LEVELS = {
  trace: "debug",
  debug: "debug",
  info: "info",
  warning: "warn",
  error: "error",
  fatal: "error",
} as const;

export function fromLogTape(record: LogTape.LogRecord): StampedRecord {
  // A line of JSON has the fields beside these three, so no field may replace them.
  const { time: _time, level: _level, message: _message, ...fields } = record.properties;
  const level = LEVELS[record.level];
  return {
    ...maskRecord({ level, message: record.message.join(""), fields }, redact),
    time: new Date(record.timestamp).toISOString(),
    byFunction: record.category[1] === "function",
  };
}
