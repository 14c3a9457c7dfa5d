import { Refusal } from "../../api/errors.ts";
import { Writer } from "../bytes.ts";
import { quoteLabel } from "./labels.ts";
import { UnreadableBody } from "./unreadable.ts";

const OR_AS_BYTES = 'Or set body: "bytes" to take it as it is.';

const utf8Decoder = new TextDecoder("utf-8", { fatal: true });
const utf8Encoder = new TextEncoder();
const small = new Writer();

/** One name for each charset that can be read, from its IANA, Java or Python spelling. */
export function resolveCharset(label: string): string | undefined {
  const name = label.toLowerCase().replaceAll("_", "-");
  if (/^utf-?8(?:-sig)?$/.test(name)) return "utf-8";
  const utf16 = /^utf-?16-?([bl]e)?$/.exec(name);
  if (utf16) return `utf-16${utf16[1] ?? ""}`;
  if (/^(?:(?:us-)?ascii|ansi-x3\.4-1968)$/.test(name)) return "us-ascii";
  try {
    const { encoding } = new TextDecoder(name.replace(/^latin-/, "latin"));
    // The web standard reads every name of Latin-1 as windows-1252, which differs in 27 bytes.
    return encoding === "windows-1252" && !name.includes("1252") ? "iso-8859-1" : encoding;
  } catch {
    return undefined;
  }
}

/** Reads text in a charset that `resolveCharset` named. A leading byte order mark is dropped. */
export function decodeText(bytes: Uint8Array, charset: string): string {
  if (charset === "utf-16") charset = byteOrderOf(bytes);
  if (charset === "us-ascii" && bytes.some((byte) => byte > 0x7f)) throw notText(charset);
  try {
    if (charset === "utf-8" || charset === "us-ascii") return utf8Decoder.decode(bytes);
    // Each Latin-1 byte is its own code point, so widening it gives UTF-16.
    if (charset === "iso-8859-1") return new TextDecoder("utf-16le").decode(new Uint16Array(bytes));
    // Unless it is streaming, Node 20.19 reads windows-1252 as Latin-1.
    const decoder = new TextDecoder(charset, { fatal: true });
    return decoder.decode(bytes, { stream: true }) + decoder.decode();
  } catch {
    throw notText(charset);
  }
}

export function encodeText(text: string, label: string | undefined): Uint8Array {
  if (!text.isWellFormed()) {
    throw new Refusal(
      "bad_output",
      "result holds a lone surrogate, which text cannot carry. Was it cut inside a character?",
    );
  }
  const charset = label === undefined ? "utf-8" : resolveCharset(label);
  if (charset === "utf-8") {
    // A buffer of its own would cost a small text more than its encoding does.
    return text.length <= 1024 ? small.bytes(text).take() : utf8Encoder.encode(text);
  }
  if (charset !== "iso-8859-1" && charset !== "us-ascii") {
    throw new Refusal(
      "bad_output",
      `result cannot be written in the charset ${quoteLabel(label!)}. ` +
        "Use utf-8, iso-8859-1 or us-ascii, or return bytes that are already encoded.",
    );
  }
  const highest = charset === "us-ascii" ? 0x7f : 0xff;
  return new Uint8Array(text.length).map((_, index) => {
    const code = text.charCodeAt(index);
    if (code <= highest) return code;
    throw new Refusal(
      "bad_output",
      `result has a character at index ${index} that ${charset} lacks. Use charset=utf-8.`,
    );
  });
}

/** Without a mark, Java means big-endian and .NET little-endian, and either reading succeeds. */
function byteOrderOf(bytes: Uint8Array): string {
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return "utf-16be";
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return "utf-16le";
  throw new UnreadableBody(
    "The body is labelled utf-16 but has no byte order mark. Label it utf-16le or utf-16be.",
    OR_AS_BYTES,
  );
}

function notText(charset: string): UnreadableBody {
  return new UnreadableBody(
    `The body is not valid ${charset} text. Name its charset in the content type.`,
    OR_AS_BYTES,
  );
}
