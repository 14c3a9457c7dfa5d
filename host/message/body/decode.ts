import type { BodyMode } from "../../api/message.ts";
import { decodeText, resolveCharset } from "./charset.ts";
import { inflate } from "./inflate.ts";
import { charsetOf, encodingsOf, formatOf, type Labels, quoteLabel } from "./labels.ts";
import { tooLarge } from "./limits.ts";
import { parseIfJson, parseJson } from "./parse_json.ts";
import { UnreadableBody } from "./unreadable.ts";

/** The value that a body stands for. Throws a `Refusal`: `bad_input` or `too_large`. */
export function decodeBody(
  bytes: Uint8Array,
  labels: Labels,
  options: { body?: BodyMode; maxBody: number },
): unknown {
  const { body: mode, maxBody } = options;
  if (bytes.length > maxBody) throw tooLarge(`The body of ${bytes.length} bytes`, maxBody);

  const { compressions, others } = encodingsOf(labels.contentEncoding);
  if (bytes.length > 0 && compressions.length === 1) {
    bytes = inflate(bytes, compressions[0], maxBody);
  }
  // form.ts takes it from here.
  if (mode === "bytes" || mode === "form") return ownBytes(bytes);

  const format = mode ?? formatOf(labels.contentType);
  if (bytes.length === 0) return format === "text" ? "" : undefined;

  // Spring lists the outermost compression first and HTTP lists it last.
  if (compressions.length > 1) throw unreadable("contentEncoding names several compressions");
  const encodedAs = charsetAmong(others);
  if (format === "bytes") return ownBytes(bytes);

  const text = decodeText(bytes, charsetInType(labels.contentType) ?? encodedAs ?? "utf-8");
  if (format === "text") return text;
  return format === "json" ? parseJson(text) : parseIfJson(text);
}

function charsetInType(contentType: string | undefined): string | undefined {
  const label = charsetOf(contentType);
  if (label === undefined) return undefined;
  const charset = resolveCharset(label);
  if (!charset) throw unreadable(`the charset ${quoteLabel(label)} is not supported`);
  return charset;
}

function charsetAmong(encodings: string[]): string | undefined {
  let found: string | undefined;
  for (const name of encodings) {
    const charset = resolveCharset(name);
    if (!charset) {
      throw unreadable(
        `contentEncoding ${quoteLabel(name)} is not gzip, deflate or a supported charset`,
      );
    }
    if (found && found !== charset) throw unreadable("contentEncoding names several charsets");
    found = charset;
  }
  return found;
}

function unreadable(cause: string): UnreadableBody {
  const advice = 'Set body: "bytes" to take it as it is.';
  return new UnreadableBody(`The body cannot be read: ${cause}.`, advice);
}

/** A view's `.buffer` would show other messages, and a Buffer's `slice` does not copy. */
function ownBytes(bytes: Uint8Array): Uint8Array {
  const { buffer } = bytes;
  const whole = buffer instanceof ArrayBuffer && buffer.byteLength === bytes.length;
  return whole ? new Uint8Array(buffer) : new Uint8Array(bytes);
}
