import { parseArgs } from "node:util";
import { nearest } from "../contract/explain.ts";

export interface Option {
  /** What its value is called in the help. A switch has none. */
  value?: string;
  short?: string;
  /** It may be given more than once. */
  multiple?: boolean;
  help: string;
}

export type Options = Record<string, Option>;

/** The words and options of one command line. */
export class Invocation {
  constructor(
    readonly words: readonly string[],
    readonly values: Record<string, string | boolean | (string | boolean)[] | undefined>,
  ) {}

  has(name: string): boolean {
    return this.values[name] !== undefined;
  }

  text(name: string): string | undefined {
    return this.values[name] as string | undefined;
  }

  list(name: string): string[] {
    return this.values[name] as string[] ?? [];
  }
}

export interface Command {
  /** Such as "NAME [BODY]". */
  words: string;
  /** The help below the usage line. */
  about: string;
  options: Options;
  /** Resolves with the exit code. */
  run(invocation: Invocation): Promise<number>;
}

/** The command line itself is wrong. */
export class UsageError extends Error {
  override name = "UsageError";
}

export function parse({ options, words }: Command, args: string[]): Invocation {
  const known: Options = { ...options, help: { short: "h", help: "" } };
  const specs = Object.entries(known).map(([name, { value, short, multiple = false }]) =>
    [name, { type: value ? "string" : "boolean", multiple, ...short && { short } }] as const
  );
  // A negative number is a body, not an option.
  const shielded = args.map((arg) => /^-\.?\d/.test(arg) ? `\0${arg}` : arg);
  const unshield = (arg: string): string => arg.replace(/^\0/, "");
  const { values, positionals, tokens } = parseArgs({
    args: shielded,
    options: Object.fromEntries(specs),
    strict: false,
    tokens: true,
  });
  for (const token of tokens) {
    if (token.kind !== "option") continue;
    const { name, rawName, inlineValue } = token;
    // In "--functions --no-watch", the first has lost its value.
    const value = !inlineValue && token.value?.startsWith("--") ? undefined : token.value;
    if (!Object.hasOwn(known, name)) {
      const guess = nearest(name, Object.keys(known));
      throw new UsageError(`There is no option ${rawName}. Did you mean --${guess}?`);
    }
    if (value !== undefined && !known[name].multiple && value !== values[name]) {
      throw new UsageError(`${rawName} is given twice, with different values`);
    }
    if (!known[name].value !== (value === undefined)) {
      throw new UsageError(
        `${rawName} ${value === undefined ? "needs a value" : "takes no value"}`,
      );
    }
  }
  const slots = words.split(" ").filter(Boolean);
  const missing = slots.slice(positionals.length).find((slot) => !slot.startsWith("["));
  if (!values.help && missing) throw new UsageError(`${missing} is missing`);
  if (positionals.length > slots.length) {
    throw new UsageError("There are too many words. Put a body with spaces in quotes");
  }
  const given = Object.entries(values).map(([name, value]) => [
    name,
    Array.isArray(value)
      ? value.map(String).map(unshield)
      : typeof value === "string"
      ? unshield(value)
      : value,
  ]);
  return new Invocation(positionals.map(unshield), Object.fromEntries(given));
}

export function helpFor(name: string, { words, about, options }: Command): string {
  const rows = Object.entries(options).map(([option, { value, short, help }]) => [
    `${short ? `-${short}, ` : ""}--${option}${value ? ` ${value}` : ""}`,
    help,
  ]);
  const usage = ["Usage: warren", name, words, "[options]"].filter(Boolean).join(" ");
  return `${usage}\n\n${about}\n\nOptions:\n${columns(rows, "  ")}`;
}

/** Lines whose cells start at the same places. */
export function columns(rows: readonly string[][], indent: string = ""): string {
  const width = (index: number): number => Math.max(...rows.map((row) => row[index]?.length ?? 0));
  const widths = (rows[0] ?? []).map((_, index) => width(index));
  const line = (row: string[]): string =>
    row.map((cell, index) => cell.padEnd(widths[index] ?? 0)).join("  ");
  return rows.map((row) => (indent + line(row)).trimEnd()).join("\n");
}
