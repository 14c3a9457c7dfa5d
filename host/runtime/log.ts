// Log records leave by stdout, written at once, so that they survive a crash or an endless loop.

import { truncate, utf8 } from "../contract/bytes.ts";
import type { LogLevel } from "../contract/context.ts";
import { LOG_MARK, MAX_LOG_LINE } from "../contract/frames.ts";
import type { CallContext } from "./context.ts";

/** The methods that print a lone string as it is. */
const LINES = { debug: "debug", log: "info", info: "info", warn: "warn", error: "error" } as const;

/** Every method that prints values, which may hold a caller's credentials. */
const CONSOLE = {
  ...LINES,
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

/** `from` is the call that it came from, if that is known. */
export function writeLog(
  level: LogLevel,
  text: unknown,
  fields: Record<string, unknown>,
  from: CallContext | undefined,
): void {
  const flatten = (value: unknown): unknown => {
    if (value === null || ["number", "boolean", "undefined"].includes(typeof value)) return value;
    const shown = typeof value === "string"
      ? value
      : Deno.inspect(value, { breakLength: Infinity });
    return from ? from.mask(shown) : shown;
  };
  // JSON can make a text six times as long.
  const message = truncate(String(flatten(text)), MAX_LOG_LINE / 8);
  const own = Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [name, flatten(value)]),
  );
  const ofCall = from && from.logFields();
  let line = JSON.stringify({ level, message, fields: { ...own, ...ofCall } });
  if (line.length > MAX_LOG_LINE / 3) {
    line = JSON.stringify({
      level,
      message,
      fields: { dropped: "fields too large to log", ...ofCall },
    });
  }
  for (let bytes = utf8(`${LOG_MARK}${line}\n`); bytes.length > 0;) {
    bytes = bytes.subarray(Deno.stdout.writeSync(bytes));
  }
}

/** Makes each console call one record, with its level and the fields of the call it came from. */
export function captureConsole(current: () => CallContext | undefined): void {
  let level: LogLevel;
  let formatter: Console | undefined;
  const record = (text: string): void => writeLog(level, text, {}, current());
  for (const [method, own] of Object.entries(CONSOLE) as [keyof typeof CONSOLE, LogLevel][]) {
    console[method] = (...values: unknown[]) => {
      level = own;
      const plain = values.length === 1 && typeof values[0] === "string" && method in LINES;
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
