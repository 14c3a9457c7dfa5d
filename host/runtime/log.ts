// Log records leave by stdout, written at once, so that they survive a crash or an endless loop.

import { truncate, utf8 } from "../contract/bytes.ts";
import type { LogLevel } from "../contract/context.ts";
import { LOG_MARK, MAX_LOG_LINE } from "../contract/frames.ts";
import { CallContext } from "./context.ts";

const CONSOLE = {
  debug: "debug",
  log: "info",
  info: "info",
  warn: "warn",
  error: "error",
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
    return from ? CallContext.censor(from, shown) : shown;
  };
  // JSON can make a text six times as long.
  const message = truncate(String(flatten(text)), MAX_LOG_LINE / 8);
  const own = Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [name, flatten(value)]),
  );
  const ofCall = from && CallContext.logFields(from);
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
  for (const [method, level] of Object.entries(CONSOLE)) {
    console[method as keyof typeof CONSOLE] = (...values: unknown[]) => {
      // Loaded here, since Node's globals cost a worker 3 MB.
      const plain = values.length === 1 && typeof values[0] === "string";
      // deno-lint-ignore no-process-global
      const text = plain ? values[0] : process.getBuiltinModule("node:util").format(...values);
      writeLog(level, text, {}, current());
    };
  }
}
