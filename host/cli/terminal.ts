import { stringifyJson } from "../message/body/stringify_json.ts";
import { utf8 } from "../message/bytes.ts";

type Stream = typeof Deno.stdout | typeof Deno.stderr;

/** The characters that a terminal would obey, other than line breaks and tabs. */
const CONTROLS = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/**
 * What else is not one column wide and shows nothing: tabs, separators of lines, and marks such as
 * the zero-width space. The two joiners stay, since emoji and some scripts are spelled with them.
 */
const UNSEEN = /(?![\u200c-\u200d])[\t\p{Zl}\p{Zp}\p{Cf}]/gu;

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };

/** False once no one reads `stream`, as when it is piped into `head`. */
export function write(stream: Stream, output: string | Uint8Array): boolean {
  for (let bytes = typeof output === "string" ? utf8(output) : output; bytes.length > 0;) {
    try {
      bytes = bytes.subarray(stream.writeSync(bytes));
    } catch (error) {
      if ((error as { code?: string }).code !== "EAGAIN") return false;
      // The pipe is full, and a program that shares it, such as Node, has made it non-blocking.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    }
  }
  return true;
}

export function print(line: string): boolean {
  return write(Deno.stdout, `${line}\n`);
}

export function complain(line: string): void {
  write(Deno.stderr, `${plain(line)}\n`);
}

export function paint(
  style: keyof typeof STYLES,
  text: string,
  stream: Stream = Deno.stdout,
): string {
  return Deno.noColor || !stream.isTerminal() ? text : `\x1b[${STYLES[style]}m${text}\x1b[0m`;
}

/** Spells out the characters that a terminal would obey. Line breaks and tabs stay. */
export function plain(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(CONTROLS, spelledOut);
}

function spelledOut(character: string): string {
  return `\\u{${character.codePointAt(0)!.toString(16)}}`;
}

/** JSON on one line. It also escapes those control characters that JSON allows in a string. */
export function safeJson(value: unknown): string {
  const escape = (character: string): string =>
    `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return stringifyJson(value).replace(CONTROLS, escape);
}

/** Text for one line, or for a cell of a table. Pad it afterwards, since its length may change. */
export function oneLine(text: string): string {
  return plain(text).replace(/\s+/g, (space) => space.includes("\n") ? " " : space)
    .replace(UNSEEN, spelledOut);
}

/** A bar on stderr, once a run has taken long enough to want one. */
export function progressBar(): { update(done: number, total: number): void; clear(): void } {
  const started = performance.now();
  let shown = false;
  return {
    update(done, total): void {
      if (!Deno.stderr.isTerminal() || performance.now() - started < 300) return;
      const bar = "█".repeat(Math.round(30 * Math.min(1, done / total))).padEnd(30, "░");
      shown = write(Deno.stderr, `\r${bar} ${done} of ${total}`);
    },
    clear(): void {
      if (shown) write(Deno.stderr, "\r\x1b[K");
      shown = false;
    },
  };
}
