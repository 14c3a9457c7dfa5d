// A write to a pipe that no one reads blocks. Done on the host's thread, that would stop its
// heartbeats and leases along with its messages. So lines are written in the background, and
// dropped while too many are waiting.

import { Buffer } from "node:buffer";
import { sleep } from "../async/sleep.ts";

/** How many characters may wait to be written. */
const MAX_WAITING = 8 * 2 ** 20;

export class LogWriter {
  readonly #reportDropped: (lines: number) => void;
  #lines: string[] = [];
  #waiting = 0;
  #dropped = 0;
  #writing?: Promise<void>;

  /** `reportDropped` is called when there is room again. */
  constructor(reportDropped: (lines: number) => void) {
    this.#reportDropped = reportDropped;
  }

  write(line: string): void {
    if (this.#waiting > MAX_WAITING) return void this.#dropped++;
    this.#lines.push(line);
    this.#waiting += line.length;
    this.#writing ??= this.#writeAll();
  }

  /** Resolves when all is written, or after `grace` milliseconds. */
  async flush(grace: number): Promise<void> {
    await Promise.race([this.#writing, sleep(grace)]);
  }

  async #writeAll(): Promise<void> {
    while (this.#lines.length > 0) {
      const text = this.#lines.splice(0).join("");
      await writeOut(Buffer.from(text));
      this.#waiting -= text.length;
      const dropped = this.#dropped;
      if (dropped === 0 || this.#waiting > MAX_WAITING) continue;
      this.#dropped = 0;
      this.#reportDropped(dropped);
    }
    this.#writing = undefined;
  }
}

async function writeOut(bytes: Uint8Array): Promise<void> {
  while (bytes.length > 0) {
    try {
      bytes = bytes.subarray(await Deno.stdout.write(bytes));
    } catch (error) {
      if ((error as { code?: string }).code !== "EAGAIN") return;
      // The pipe is full, and a program that shares it, such as Node, has made it non-blocking.
      await sleep(5);
    }
  }
}
