import { MAX_DEPTH } from "./limits.ts";

export type Span = [start: number, end: number];

const QUOTE = 0x22, PLUS = 0x2b, MINUS = 0x2d, DOT = 0x2e, ZERO = 0x30, NINE = 0x39;
const BACKSLASH = 0x5c, LETTER_E = 0x65, OPEN = 0x7b, CLOSE = 0x7d;

/** Setting this bit turns `E` into `e`, `[` into `{` and `]` into `}`. */
const FOLD = 0x20;

/** An integer with fewer digits is always safe. */
const UNSAFE_DIGITS = 16;

/**
 * Finds the numbers that `JSON.parse` might round or overflow. It runs first because `JSON.parse`
 * would build millions of nested arrays before anyone could object. Syntax is not checked.
 */
export function scanJson(text: string): Span[] | "too deep" {
  const suspects: Span[] = [];
  let depth = 0;
  let at = 0;
  while (at < text.length) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      at = endOfString(text, at);
    } else if (code === MINUS || (code >= ZERO && code <= NINE)) {
      const start = at;
      at = endOfDigits(text, at + 1);
      let suspect = at - start >= UNSAFE_DIGITS;
      if (codeAt(text, at) === DOT) at = endOfDigits(text, at + 1);
      if ((codeAt(text, at) | FOLD) === LETTER_E) {
        const exponent = ++at;
        const sign = codeAt(text, at);
        at = endOfDigits(text, sign === PLUS || sign === MINUS ? at + 1 : at);
        suspect ||= sign !== MINUS && at - exponent >= 3;
      }
      if (suspect) suspects.push([start, at]);
    } else {
      if ((code | FOLD) === OPEN && ++depth > MAX_DEPTH) return "too deep";
      if ((code | FOLD) === CLOSE) depth--;
      at++;
    }
  }
  return suspects;
}

function endOfString(text: string, opening: number): number {
  let quote = opening;
  while ((quote = text.indexOf('"', quote + 1)) !== -1) {
    let escapes = 0;
    while (text.charCodeAt(quote - escapes - 1) === BACKSLASH) escapes++;
    if (escapes % 2 === 0) return quote + 1;
  }
  return text.length;
}

function endOfDigits(text: string, at: number): number {
  let code = codeAt(text, at);
  while (code >= ZERO && code <= NINE) code = codeAt(text, ++at);
  return at;
}

/** Reading past the end even once makes V8 compile a slower loop. */
function codeAt(text: string, at: number): number {
  return at < text.length ? text.charCodeAt(at) : 0;
}
