// Log records leave by stdout, written at once, so that they survive a crash or an endless loop.

import { truncate, utf8 } from "../contract/bytes.ts";
import type { LogLevel } from "../contract/context.ts";
import { LOG_MARK, MAX_LOG_LINE } from "../contract/frames.ts";

const CONSOLE = {
  debug: "debug",
  log: "info",
  info: "info",
  warn: "warn",
  error: "error",
} as const;

export function writeLog(level: LogLevel, text: unknown, fields: Record<string, unknown>): void {
  // JSON can make a text six times as long.
  const message = truncate(typeof text === "string" ? text : Deno.inspect(text), MAX_LOG_LINE / 8);
  let line = JSON.stringify({
    level,
    message,
    fields: Object.fromEntries(Object.entries(fields).map(flatten)),
  });
  if (line.length > MAX_LOG_LINE / 3) {
    line = JSON.stringify({ level, message, fields: { dropped: "fields too large to log" } });
  }
  for (let bytes = utf8(`${LOG_MARK}${line}\n`); bytes.length > 0;) {
    bytes = bytes.subarray(Deno.stdout.writeSync(bytes));
  }
}

/** Makes each console call one record, with its level and the fields of the call it came from. */
export function captureConsole(fields: () => Record<string, unknown>): void {
  for (const [method, level] of Object.entries(CONSOLE)) {
    console[method as keyof typeof CONSOLE] = (...values: unknown[]) => {
      // Loaded here, since Node's globals cost a worker 3 MB.
      const plain = values.length === 1 && typeof values[0] === "string";
      // deno-lint-ignore no-process-global
      const text = plain ? values[0] : process.getBuiltinModule("node:util").format(...values);
      writeLog(level, text, fields());
    };
  }
}

function flatten([name, value]: [string, unknown]): [string, unknown] {
  const scalar = value === null ||
    ["string", "number", "boolean", "undefined"].includes(typeof value);
  return [name, scalar ? value : Deno.inspect(value, { breakLength: Infinity })];
}
