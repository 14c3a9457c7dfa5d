// A function's stdout and stderr become log records under its name, within a budget. In a group,
// output that the worker cannot trace to one function goes under the group's name.

import { getLogger } from "@logtape/logtape";
import { z } from "zod";
import { LOG_MARK, MAX_LOG_LINE } from "../ipc/protocol.ts";
import { Credentials } from "../log/credentials.ts";
import { readLibraryLine } from "../log/library_line.ts";
import { maskRecord } from "../log/mask.ts";
import { LOG_LEVELS, type LogRecord } from "../log/record.ts";
import { readable } from "../message/bytes.ts";
import type { Debuggee } from "./debuggee.ts";
import { explainWithheld } from "./denial.ts";
import { logFieldsOf } from "./lineup.ts";
import type { Loadable, Program } from "./program.ts";

/** For each worker and second. What is over is counted and dropped. */
const MAX_LINES = 10_000;
const MAX_BYTES = 4 * 2 ** 20;

const OUT_OF_MEMORY = /Fatal (JavaScript|process) (out of memory|invalid size)|FATAL ERROR.*heap/;

/** What the runtime writes after `LOG_MARK`. */
const markedSchema = z.union([
  z.object({
    level: z.enum(LOG_LEVELS),
    message: z.string(),
    fields: z.record(z.string(), z.unknown()),
    from: z.string().optional(),
  }),
  z.object({ withheld: z.string(), from: z.string().optional() }),
]);

/** For each version of a function, the withheld variables that its log has warned of. */
const warned = new WeakMap<Program, Set<string>>();

const log = getLogger(["warren", "function"]);

export class Output {
  /** V8 has announced that it is ending the process for lack of memory. */
  outOfMemory = false;
  /** The start of what was written to stderr, where Deno says why it cannot run. */
  stderr = "";
  readonly credentials: Credentials = new Credentials();
  readonly #lineup: readonly Loadable[];
  readonly #debuggee?: Debuggee;
  #budget = { since: 0, lines: 0, bytes: 0 };
  #dropped = 0;

  constructor(lineup: readonly Loadable[], debuggee?: Debuggee) {
    this.#lineup = lineup;
    this.#debuggee = debuggee;
  }

  async read(stream: ReadableStream<Uint8Array>, level: "info" | "warn"): Promise<void> {
    const decoder = new TextDecoder();
    let partial = "";
    // Set when the start of a line was dropped or cut off, so that its rest is dropped too.
    let skipping = false;
    for await (const chunk of stream) {
      if (level === "warn") this.#inspectStderr(readable(chunk));
      if (!this.#spendBudget(0, chunk.length)) {
        this.#dropped += chunk.length;
        [partial, skipping] = ["", chunk.at(-1) !== 10];
        continue;
      }
      const lines = (partial + decoder.decode(chunk, { stream: true })).split("\n");
      partial = lines.pop()!;
      for (const line of lines) {
        if (!skipping) this.#record(line, level);
        skipping = false;
      }
      if (partial.length > MAX_LOG_LINE) {
        if (!skipping) this.#record(partial, level);
        [partial, skipping] = ["", true];
      }
    }
    if (!skipping) this.#record(partial, level);
    this.#reportDropped();
  }

  #inspectStderr(text: string): void {
    this.outOfMemory ||= OUT_OF_MEMORY.test(text);
    if (this.stderr.length < 2048) this.stderr += text.slice(0, 2048);
  }

  #record(line: string, level: "info" | "warn"): void {
    // Out of memory, V8 prints a native stack trace. The `out_of_memory` failure says more.
    if (!line.trim() || (this.outOfMemory && level === "warn")) return;
    if (level === "warn" && this.#debuggee?.takeLine(line)) return;
    if (!this.#spendBudget(1, 0)) return void (this.#dropped += line.length);
    const [plain, marked] = line.slice(0, MAX_LOG_LINE).split(LOG_MARK, 2);
    if (plain) this.#writeText(plain.trimEnd(), level);
    if (marked === undefined) return;
    try {
      const parsed = markedSchema.parse(JSON.parse(marked));
      const from = this.#lineup.find(({ program }) => program.name === parsed.from);
      if ("withheld" in parsed) return this.#warnOfWithheld(parsed.withheld, from);
      // The worker has masked a call's own records. A stray error may quote any call.
      const { event, attempt, batch } = parsed.fields;
      this.#write(
        event !== "stray_error" && (attempt ?? batch) !== undefined ? parsed : this.#mask(parsed),
        from,
      );
    } catch {
      this.#writeText(marked, level);
    }
  }

  #writeText(text: string, level: "info" | "warn"): void {
    this.#write(this.#mask(readLibraryLine(text) ?? { level, message: text, fields: {} }));
  }

  #mask(record: LogRecord): LogRecord {
    return maskRecord(record, (text) => this.credentials.mask(text));
  }

  #write({ level, message, fields }: LogRecord, from?: Loadable): void {
    // The name goes last, so that a function cannot log under that of one outside its worker.
    const source = { function: undefined, ...logFieldsOf(from ? [from] : this.#lineup) };
    log[level]("{message}", { ...fields, ...source, message });
  }

  #warnOfWithheld(variable: string, from: Loadable = this.#lineup[0]): void {
    const known = warned.get(from.program) ?? new Set();
    const message = explainWithheld(variable, from.program);
    if (!message || known.has(variable)) return;
    warned.set(from.program, known.add(variable));
    this.#write({ level: "warn", message, fields: { event: "not_granted" } }, from);
  }

  /** False if this goes over the limit for the current second. */
  #spendBudget(lines: number, bytes: number): boolean {
    const now = performance.now();
    if (now - this.#budget.since > 1000) {
      this.#budget = { since: now, lines: 0, bytes: 0 };
      this.#reportDropped();
    }
    this.#budget.lines += lines;
    this.#budget.bytes += bytes;
    return this.#budget.lines <= MAX_LINES && this.#budget.bytes <= MAX_BYTES;
  }

  #reportDropped(): void {
    if (this.#dropped === 0) return;
    log.warn("Dropped {bytes} bytes of output: the limit is 10,000 lines or 4MB a second", {
      ...logFieldsOf(this.#lineup),
      bytes: this.#dropped,
    });
    this.#dropped = 0;
  }
}
