// A function's stdout and stderr become log records under its name, within a budget.

import type { Logger } from "@logtape/logtape";
import { z } from "zod";
import { readable } from "../contract/bytes.ts";
import { LOG_MARK, MAX_LOG_LINE } from "../contract/frames.ts";
import { RecentCredentials } from "./recent_credentials.ts";

/** For each worker and second. What is over is counted and dropped. */
const MAX_LINES = 10_000;
const MAX_BYTES = 4 * 2 ** 20;

const OUT_OF_MEMORY = /Fatal (JavaScript|process) (out of memory|invalid size)|FATAL ERROR.*heap/;

const logLine = z.object({
  level: z.enum(["debug", "info", "warn", "error"]),
  message: z.string(),
  fields: z.record(z.string(), z.unknown()),
});

export class Output {
  /** V8 has announced that it is ending the process for lack of memory. */
  outOfMemory = false;
  /** The start of what was written to stderr, where Deno says why it cannot run. */
  complaint = "";
  readonly credentials: RecentCredentials = new RecentCredentials();
  readonly #log: Logger;
  readonly #name: string;
  #budget = { since: 0, lines: 0, bytes: 0 };
  #dropped = 0;

  constructor(log: Logger, name: string) {
    this.#log = log;
    this.#name = name;
  }

  async read(stream: ReadableStream<Uint8Array>, level: "info" | "warn"): Promise<void> {
    const decoder = new TextDecoder();
    let partial = "";
    // After a cut, the rest of that line is no record.
    let skipping = false;
    for await (const chunk of stream) {
      if (level === "warn") this.#watchErrors(readable(chunk));
      if (!this.#afford(0, chunk.length)) {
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

  #watchErrors(text: string): void {
    this.outOfMemory ||= OUT_OF_MEMORY.test(text);
    if (this.complaint.length < 2048) this.complaint += text.slice(0, 2048);
  }

  #record(line: string, level: "info" | "warn"): void {
    // V8's last words are a native stack trace, which the error that follows says better.
    if (!line.trim() || (this.outOfMemory && level === "warn")) return;
    if (!this.#afford(1, 0)) return void (this.#dropped += line.length);
    const [plain, marked] = line.slice(0, MAX_LOG_LINE).split(LOG_MARK, 2);
    const mask = (text: string): string => this.credentials.mask(text);
    if (plain) this.#log[level]("{message}", { message: mask(plain).trimEnd() });
    if (marked === undefined) return;
    try {
      const record = logLine.parse(JSON.parse(marked));
      const { stack, event, attempt, batch } = record.fields;
      if (event === "stray_error" || (attempt ?? batch) === undefined) {
        record.message = mask(record.message);
        if (typeof stack === "string") record.fields.stack = mask(stack);
      }
      // Last, so that a function cannot log under another's name.
      const fields = { ...record.fields, function: this.#name, message: record.message };
      this.#log[record.level]("{message}", fields);
    } catch {
      this.#log[level]("{message}", { message: mask(marked) });
    }
  }

  #afford(lines: number, bytes: number): boolean {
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
    this.#log.warn("Dropped {bytes} bytes of output: the limit is 10,000 lines or 4MB a second", {
      bytes: this.#dropped,
    });
    this.#dropped = 0;
  }
}
