import { configureSync, getLogger, type Sink } from "@logtape/logtape";
import type { LogLevel } from "../api/context.ts";
import { fromLogTape } from "../log/from_logtape.ts";
import { formatFields, type StampedRecord } from "../log/record.ts";
import type { LogBuffer } from "../web/admin/log_buffer.ts";
import { LogWriter } from "./log_writer.ts";
import { complain, oneLine, paint, plain } from "./terminal.ts";

export interface LogSettings {
  level: LogLevel;
  format: "text" | "json";
}

const COLOURS = { debug: "dim", info: "green", warn: "yellow", error: "red" } as const;

/** What a readable line adds to its message, when a record has it. */
const SHOWN = ["id", "messageId", "group"];
/** Of a function's own records, every field is shown but these. */
const ROUTINE = ["correlationId", "attempt", "messageId", "traceId", "spanId"];

/** How long a slow reader may hold up the host's exit, in milliseconds. */
const FLUSH = 2000;

const writer = new LogWriter((lines) =>
  getLogger(["warren", "host"]).error(
    "Dropped {lines} lines of the log, which was not being read",
    { event: "log_dropped", lines },
  )
);

/** Call before anything else is printed, and before the process ends. */
export function flushLog(): Promise<void> {
  return writer.flush(FLUSH);
}

/** Starts a host's log, which is its standard output. */
export function startLogging({ level, format }: LogSettings, logBuffer: LogBuffer): void {
  const sink: Sink = (logged) => {
    const record = fromLogTape(logged);
    logBuffer.add(record);
    writer.write(`${format === "json" ? jsonLine(record) : readableLine(record)}\n`);
  };
  configureSync({
    sinks: { sink },
    loggers: [
      { category: "warren", sinks: ["sink"], lowestLevel: level === "warn" ? "warning" : level },
      { category: ["logtape", "meta"], sinks: ["sink"], lowestLevel: "error" },
    ],
  });
}

/** Starts a command's log: what holds the command up at the broker goes to standard error. */
export function showWarnings(): void {
  configureSync({
    sinks: { sink: (record) => complain(fromLogTape(record).message) },
    loggers: [
      { category: ["warren", "broker"], sinks: ["sink"], lowestLevel: "warning" },
      { category: ["logtape", "meta"], sinks: ["sink"], lowestLevel: "error" },
    ],
  });
}

function jsonLine({ time, level, message, fields }: StampedRecord): string {
  return JSON.stringify({ time, level, message, ...fields });
}

function readableLine({ time, level, message, fields, byFunction }: StampedRecord): string {
  const { function: name, stack, ...others } = fields;
  const extras = formatFields(
    others,
    (key) => byFunction ? !ROUTINE.includes(key) : SHOWN.includes(key),
  )
    .map(oneLine);
  // The stack's first line repeats the message. No line of a user's text starts at the margin, where
  // it could pass for a record.
  const trace = String(stack ?? "").replace(/^[^]*?\n(?= +at |Caused by)/, "");
  const [first, ...rest] = plain(message.endsWith(trace) ? message : `${message}\n${trace}`).split(
    "\n",
  );
  const head = [
    paint("dim", new Date(time).toTimeString().slice(0, 8)),
    paint(COLOURS[level], level.padEnd(5)),
    name && paint("cyan", oneLine(`[${name}]`)),
    first,
    extras.length > 0 && paint("dim", extras.join(" ")),
  ];
  return [head.filter(Boolean).join(" "), ...rest.map((line) => `    ${line}`)].join("\n");
}
