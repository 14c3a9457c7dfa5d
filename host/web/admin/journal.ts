// The end of each function's log, kept for the dashboard.

import { redact } from "../../log/mask.ts";
import { formatFields, type StampedRecord } from "../../log/record.ts";

/** For each function, and for the host itself. */
const MAX_LINES = 200;
const MAX_CHARACTERS = 48_000;

export interface Line {
  /** Rises with each line of the host. */
  serial: number;
  time: string;
  level: StampedRecord["level"];
  message: string;
  stack?: string;
  /** The record's other fields, as `name=value`. */
  fields: string;
}

/** The host's own records repeat their other fields in the message. */
const HOST_FIELDS = ["id", "messageId", "traceId"];

/** Text as the page may show it: without passwords, and of a bounded length. */
export function excerpt(text: string, most: number = 2000): string {
  const safe = redact(text);
  return safe.length > most ? `${safe.slice(0, most)}…` : safe;
}

export class Journal {
  /** As JSON, since a slice of a string would keep all of that string in memory. */
  readonly #tails = new Map<string, { lines: string[]; characters: number }>();
  #serial = 0;

  add({ time, level, message, fields: all, byFunction }: StampedRecord): void {
    const { function: about = "", stack, ...rest } = all;
    const name = String(about);
    const fields = formatFields(rest, (key) => byFunction || HOST_FIELDS.includes(key));
    const line: Line = {
      serial: ++this.#serial,
      time,
      level,
      message: excerpt(message),
      stack: typeof stack === "string" ? excerpt(stack) : undefined,
      fields: excerpt(fields.join(" "), 1000),
    };
    const tail = this.#tails.get(name) ?? { lines: [], characters: 0 };
    this.#tails.set(name, tail);
    const text = JSON.stringify(line);
    tail.lines.push(text);
    tail.characters += text.length;
    while (tail.lines.length > MAX_LINES || tail.characters > MAX_CHARACTERS) {
      tail.characters -= tail.lines.shift()!.length;
    }
  }

  /** Oldest first. The name "" stands for the host. */
  linesOf(name: string): Line[] {
    return this.#tails.get(name)?.lines.map((text) => JSON.parse(text)) ?? [];
  }

  keepOnly(functions: ReadonlyMap<string, unknown>): void {
    for (const name of this.#tails.keys()) {
      if (name !== "" && !functions.has(name)) this.#tails.delete(name);
    }
  }
}
