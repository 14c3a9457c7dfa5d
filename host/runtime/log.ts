// Log records leave by stdout, written at once, so that they survive a crash or an endless loop.

import type { LogLevel } from "../api/context.ts";
import { LOG_MARK, MAX_LOG_LINE } from "../ipc/protocol.ts";
import { readLibraryLine } from "../log/library_line.ts";
import { maskStrings } from "../log/mask.ts";
import type { LogRecord } from "../log/record.ts";
import { truncate, utf8 } from "../message/bytes.ts";
import { isRecord } from "../message/table.ts";
import { currentFunction } from "./async_context.ts";
import type { CallContext } from "./context.ts";
import { inspect, toLogValue } from "./log_value.ts";

/** The console methods that print a lone string as it is, with their levels. */
const TEXT_METHODS = {
  debug: "debug",
  log: "info",
  info: "info",
  warn: "warn",
  error: "error",
} as const;

/** Every method that prints values, which may hold a caller's credentials. */
const CONSOLE_METHODS = {
  ...TEXT_METHODS,
  dir: "info",
  dirxml: "info",
  table: "info",
  group: "info",
  groupCollapsed: "info",
  groupEnd: "info",
  time: "info",
  timeLog: "info",
  timeEnd: "info",
  trace: "warn",
  assert: "error",
} as const;

/** `from` is the call that is logging, if known. A function may pass anything as message or fields. */
export function writeLog(record: LogRecord, from: CallContext | undefined): void {
  const mask = (text: string): string => from?.mask(text) ?? text;
  // JSON can make a text six times as long.
  const message = truncate(mask(inspect(record.message)), MAX_LOG_LINE / 8);
  const lineWith = (fields: LogRecord["fields"]): string =>
    JSON.stringify({
      level: record.level,
      message,
      fields: { ...fields, ...from?.logFields() },
      from: from?.name ?? currentFunction(),
    });
  const data = maskStrings(toLogValue(record.fields), mask);
  // Fields are named values, so anything else that is given in their place needs a name.
  const line = lineWith(isRecord(data) ? data : { detail: data });
  const tooLarge = line.length > MAX_LOG_LINE / 3;
  writeMarked(tooLarge ? lineWith({ dropped: "fields too large to log" }) : line);
}

/** Writes a line of JSON that the host tells apart from the function's own output. */
export function writeMarked(line: string): void {
  for (let bytes = utf8(`${LOG_MARK}${line}\n`); bytes.length > 0;) {
    bytes = bytes.subarray(Deno.stdout.writeSync(bytes));
  }
}

/** Makes each console call one record, with its level and the fields of the call it came from. */
export function captureConsole(current: () => CallContext | undefined): void {
  let level: LogLevel;
  let formatter: Console | undefined;
  const record = (text: string): void => {
    writeLog(readLibraryLine(text) ?? { level, message: text, fields: {} }, current());
  };
  for (
    const [method, own] of Object.entries(CONSOLE_METHODS) as [
      keyof typeof CONSOLE_METHODS,
      LogLevel,
    ][]
  ) {
    console[method] = (...values: unknown[]) => {
      level = own;
      const plain = values.length === 1 && typeof values[0] === "string" && method in TEXT_METHODS;
      if (plain) record(values[0] as string);
      else Reflect.apply((formatter ??= consoleFor(record))[method], formatter, values);
    };
  }
}

/** Made on first use, since Node's globals cost a worker 3 MB. */
function consoleFor(record: (text: string) => void): Console {
  const stream = { write: (text: string) => record(text.replace(/\n$/, "")) };
  // deno-lint-ignore no-process-global
  const { Console } = process.getBuiltinModule("node:console");
  return new Console({ stdout: stream as unknown as NodeJS.WritableStream, ignoreErrors: false });
}
