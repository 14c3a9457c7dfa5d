import { parseArgs } from "node:util";
import { messageOf } from "../api/errors.ts";
import { nearest } from "../config/explain.ts";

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
    /** Each value of each option that was given. */
    readonly values: ReadonlyMap<string, string[]>,
  ) {}

  has(name: string): boolean {
    return this.values.has(name);
  }

  text(name: string): string | undefined {
    return this.list(name)[0];
  }

  list(name: string): string[] {
    return this.values.get(name) ?? [];
  }
}

export interface Command {
  /** Such as "NAME [BODY]". A first word such as "list|show" must be one of those. */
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

/** Before an argument, this keeps a negative number from being read as an option. */
const NOT_AN_OPTION = "\0";

export function parse({ options, words }: Command, args: string[]): Invocation {
  const known: Options = { ...options, help: { short: "h", help: "" } };
  const { values, positionals } = parseStrictly(
    known,
    args.map((arg) => /^-\.?\d/.test(arg) ? NOT_AN_OPTION + arg : arg),
  );
  const slots = words.split(" ").filter(Boolean);
  const asTyped = (arg: string | boolean): string => String(arg).replace(NOT_AN_OPTION, "");
  const [verbs, verb] = [slots[0]?.split("|") ?? [], positionals[0]];
  if (!values.help && verbs.length > 1 && !verbs.includes(verb)) {
    const got = verb === undefined ? "" : `; got "${asTyped(verb)}"`;
    throw new UsageError(`Choose ${verbs.slice(0, -1).join(", ")} or ${verbs.at(-1)}${got}`);
  }
  const missing = slots.slice(positionals.length).find((slot) => !slot.startsWith("["));
  if (!values.help && missing) throw new UsageError(`${missing} is missing`);
  if (positionals.length > slots.length) {
    throw new UsageError("There are too many words. Put a body with spaces in quotes");
  }
  const given = Object.entries(values).map(([name, all = []]): [string, string[]] => {
    if (known[name].multiple || new Set(all).size === 1) return [name, all.map(asTyped)];
    throw new UsageError(`--${name} is given twice, with different values`);
  });
  return new Invocation(positionals.map(asTyped), new Map(given));
}

function parseStrictly(
  known: Options,
  args: string[],
): { values: Record<string, (string | boolean)[] | undefined>; positionals: string[] } {
  const specs = Object.entries(known).map(([name, { value, short }]) =>
    [name, { type: value ? "string" : "boolean", multiple: true, ...short && { short } }] as const
  );
  try {
    return parseArgs({ args, options: Object.fromEntries(specs), allowPositionals: true });
  } catch (error) {
    const [, unknown] = /^Unknown option '(.*?)'/.exec(messageOf(error)) ?? [];
    if (unknown === undefined) throw new UsageError(messageOf(error));
    const guess = nearest(unknown.replace(/^-+/, ""), Object.keys(known));
    throw new UsageError(`There is no option ${unknown}. Did you mean --${guess}?`);
  }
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
