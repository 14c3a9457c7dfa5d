// The end of each function's log, kept in memory for the dashboard. The lines of a failed attempt
// outlive the others, so that a busy function does not push out what explains its rare failure.

import type { LogLevel } from "../../api/context.ts";
import { formatFields, LOG_LEVELS, type StampedRecord } from "../../log/record.ts";
import { excerpt } from "./excerpt.ts";

/** A search gives the newest lines of each kind, recent or of failures, within these limits. */
export const PAGE: Limits = { lines: 200, characters: 48_000 };
/** A call's first line must still be here when the call times out. */
const RECENT: Limits = { lines: 1000, characters: 256_000 };
const MAX_FAILED_SPANS = 200;

/** The host's own records repeat their other fields in the message. */
const HOST_FIELDS = ["id", "messageId"];

interface Limits {
  lines: number;
  characters: number;
}

export interface Line {
  /** Rises with each line of the host. */
  serial: number;
  time: string;
  level: LogLevel;
  message: string;
  stack?: string;
  /** The record's other fields, as `name=value`. */
  fields: string;
  traceId?: string;
  spanId?: string;
  /** Whether it belongs to an attempt that failed. */
  failed?: boolean;
}

export interface LogQuery {
  /** A function's name, or "" for the records that belong to none. */
  name: string;
  text?: string;
  /** The lowest level to give. */
  level?: LogLevel;
}

/** As JSON, since a slice of a string would keep all of that string in memory. */
interface StoredLine {
  json: string;
  spanId?: string;
  reportsFailure: boolean;
}

/** The newest lines that fit its limits. */
class Tail {
  readonly lines: StoredLine[] = [];
  readonly #limits: Limits;
  readonly #onEvict?: (line: StoredLine) => void;
  #characters = 0;

  constructor(limits: Limits, onEvict?: (line: StoredLine) => void) {
    this.#limits = limits;
    this.#onEvict = onEvict;
  }

  add(line: StoredLine): void {
    const { lines, characters } = this.#limits;
    this.lines.push(line);
    this.#characters += line.json.length;
    while (this.lines.length > lines || this.#characters > characters) {
      const oldest = this.lines.shift()!;
      this.#characters -= oldest.json.length;
      this.#onEvict?.(oldest);
    }
  }
}

class FunctionLog {
  readonly #failedSpans = new Set<string | undefined>();
  readonly #ofFailures = new Tail(PAGE);
  // Lines are sorted out as they leave: a worker's line may arrive before its failure or after it.
  readonly #recent = new Tail(RECENT, (line) => this.#isFailed(line) && this.#ofFailures.add(line));

  add(line: StoredLine): void {
    const spans = this.#failedSpans;
    if (line.reportsFailure && line.spanId) spans.add(line.spanId);
    if (spans.size > MAX_FAILED_SPANS) spans.delete(spans.values().next().value);
    this.#recent.add(line);
  }

  search(matches: (line: Line) => boolean): Line[] {
    const [failed, others] = [new Tail(PAGE), new Tail(PAGE)];
    const offer = (tail: Tail, line: StoredLine): void => {
      if (matches(JSON.parse(line.json))) tail.add(line);
    };
    for (const line of this.#ofFailures.lines) offer(failed, line);
    for (const line of this.#recent.lines) offer(this.#isFailed(line) ? failed : others, line);
    return [
      ...failed.lines.map(({ json }) => ({ ...JSON.parse(json), failed: true })),
      ...others.lines.map(({ json }) => JSON.parse(json)),
    ].sort((a, b) => a.serial - b.serial);
  }

  #isFailed({ reportsFailure, spanId }: StoredLine): boolean {
    return reportsFailure || this.#failedSpans.has(spanId);
  }
}

export class LogBuffer {
  readonly #logs = new Map<string, FunctionLog>();
  #serial = 0;

  add({ time, level, message, fields: all, byFunction }: StampedRecord): void {
    const { function: about = "", stack, traceId, spanId, ...rest } = all;
    const name = String(about);
    const fields = formatFields(rest, (key) => byFunction || HOST_FIELDS.includes(key));
    const line: Line = {
      serial: ++this.#serial,
      time,
      level,
      message: excerpt(message),
      stack: typeof stack === "string" ? excerpt(stack) : undefined,
      fields: excerpt(fields.join(" "), 1000),
      traceId: idIn(traceId),
      spanId: idIn(spanId),
    };
    // The host's record of a failed attempt is a warning or an error with the failure's code.
    const reportsFailure = !byFunction && "code" in rest && (level === "warn" || level === "error");
    if (!this.#logs.has(name)) this.#logs.set(name, new FunctionLog());
    this.#logs.get(name)!.add({ json: JSON.stringify(line), spanId: line.spanId, reportsFailure });
  }

  /** Oldest first. The text is sought in all of a line, whatever its case. */
  search({ name, text = "", level = "debug" }: LogQuery): Line[] {
    const sought = text.trim().toLowerCase();
    return this.#logs.get(name)?.search((line) =>
      LOG_LEVELS.indexOf(line.level) >= LOG_LEVELS.indexOf(level) &&
      [line.message, line.fields, line.stack, line.traceId, line.spanId]
        .some((part) => part?.toLowerCase().includes(sought))
    ) ?? [];
  }

  keepOnly(functions: ReadonlyMap<string, unknown>): void {
    for (const name of this.#logs.keys()) {
      if (name !== "" && !functions.has(name)) this.#logs.delete(name);
    }
  }
}

/** A function may log anything under the name of an id. */
function idIn(field: unknown): string | undefined {
  return typeof field === "string" && field.length <= 32 ? field : undefined;
}
