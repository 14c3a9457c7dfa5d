import { MAX_DEPTH, MAX_DIGITS } from "./limits.ts";
import { scanJson, type Span } from "./scan_json.ts";
import { UnreadableBody } from "./unreadable.ts";

const OPENS_LIKE_JSON = /^[ \t\r\n]*[[{]/;
const NUMBER_HINT = "Send it as a string";

/** `JSON.parse`, but an unsafe integer is a bigint. Throws a `Refusal`: `bad_input`. */
export function parseJson(text: string): unknown {
  try {
    return parseExactly(text);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw refusal(`is not valid JSON: ${causeOf(error, text)}`, "Send JSON");
  }
}

/** The object or array that the text spells, or else the text itself, such as `[INFO] ready`. */
export function parseIfJson(text: string): unknown {
  if (!OPENS_LIKE_JSON.test(text)) return text;
  try {
    return parseExactly(text);
  } catch (error) {
    if (error instanceof SyntaxError) return text;
    throw error;
  }
}

function parseExactly(text: string): unknown {
  const suspects = scanJson(text);
  if (suspects === "too deep") {
    throw refusal(`is JSON nested more than ${MAX_DEPTH} levels deep`, "Flatten it");
  }
  const rounded: unknown = JSON.parse(text);
  if (suspects.length === 0) return rounded;
  const quoted = quoteUnsafeIntegers(text, suspects);
  return quoted === undefined ? rounded : restoreIntegers(rounded, JSON.parse(quoted));
}

function quoteUnsafeIntegers(text: string, suspects: Span[]): string | undefined {
  let quoted = "";
  let copied = 0;
  for (const [start, end] of suspects) {
    // Decimal types write a whole number as 12.0 or 12.00.
    const literal = text.slice(start, end).replace(/\.0+$/, "");
    if (/[.eE]/.test(literal)) {
      if (Number.isFinite(Number(literal))) continue;
      throw refusal(`has a number at position ${start} that overflows a double`, NUMBER_HINT);
    }
    if (literal.length - (literal[0] === "-" ? 1 : 0) > MAX_DIGITS) {
      throw refusal(
        `has an integer at position ${start} of over ${MAX_DIGITS} digits`,
        NUMBER_HINT,
      );
    }
    if (Number.isSafeInteger(Number(literal))) continue;
    quoted += `${text.slice(copied, start)}"${literal}"`;
    copied = end;
  }
  return copied === 0 ? undefined : quoted + text.slice(copied);
}

/**
 * The two readings have one shape and differ only where digits were quoted, so no marker is needed
 * that a sender could imitate. A key `__proto__` is an own property here, and safe to assign.
 */
function restoreIntegers(rounded: unknown, quoted: unknown): unknown {
  if (typeof rounded === "number" && typeof quoted === "string") return BigInt(quoted);
  if (typeof rounded !== "object" || rounded === null) return rounded;
  const target = rounded as Record<string | number, unknown>;
  const source = quoted as typeof target;
  for (const key of Array.isArray(rounded) ? rounded.keys() : Object.keys(rounded)) {
    target[key] = restoreIntegers(target[key], source[key]);
  }
  return target;
}

/** V8 quotes the text in some messages, and ours reach logs. Only a position is taken over. */
function causeOf({ message }: SyntaxError, text: string): string {
  if (message === "Unexpected end of JSON input") return "it ends too early";
  const position = / JSON( at position \d+(?: \(line \d+ column \d+\))?)$/.exec(message);
  // Python's json.dumps writes these by default.
  const hint = /[:,[] ?(?:NaN|-?Infinity)\b/.test(text) ? " (JSON has no NaN or Infinity)" : "";
  return `unexpected character${position?.[1] ?? ""}${hint}`;
}

function refusal(problem: string, fix: string): UnreadableBody {
  const advice = 'Or set body: "text" to take it unparsed.';
  return new UnreadableBody(`The body ${problem}. ${fix}.`, advice);
}
