import { Refusal } from "../../api/errors.ts";
import { encodeText } from "./charset.ts";
import { charsetOf } from "./labels.ts";
import { tooLarge } from "./limits.ts";
import { stringifyWithin } from "./stringify_json.ts";

/**
 * The body that stands for a value, in memory of its own. `json` says that the request was labelled
 * JSON; `contentType` is one that the user chose. Throws a `Refusal`: `bad_output` or `too_large`.
 */
export function encodeBody(
  value: unknown,
  options: { json: boolean; maxBody: number; contentType?: string },
): { body: Uint8Array; contentType?: string } {
  const { json, maxBody } = options;
  const chosen = checkType(options.contentType);

  if (value === undefined) {
    const body = new Uint8Array(0);
    return chosen ? { body, contentType: chosen } : { body };
  }
  if (value instanceof Uint8Array || value instanceof ArrayBuffer) {
    checkSize(value.byteLength, maxBody);
    return { body: copyBytes(value), contentType: chosen ?? "application/octet-stream" };
  }

  // JSON spells numbers and booleans as text does, so only a string has two forms.
  const verbatim = typeof value === "string" && (chosen !== undefined || !json);
  const text = verbatim ? value : stringifyWithin(value, maxBody);
  checkSize(text.length, maxBody);
  const body = encodeText(text, charsetOf(chosen));
  checkSize(body.length, maxBody);
  const fallback = json || typeof value === "object" ? "application/json" : "text/plain";
  return { body, contentType: chosen ?? fallback };
}

/** AMQP carries the content type as a short string, of at most 255 bytes. */
function checkType(contentType: unknown): string | undefined {
  if (contentType === undefined || contentType === "") return undefined;
  if (typeof contentType === "string" && /^[\t -~]{1,255}$/.test(contentType)) return contentType;
  throw new Refusal(
    "bad_output",
    'contentType must be a string of at most 255 printable ASCII characters, such as "text/csv".',
  );
}

function checkSize(size: number, maxBody: number): void {
  if (size > maxBody) throw tooLarge("The result", maxBody);
}

function copyBytes(bytes: Uint8Array | ArrayBuffer): Uint8Array {
  try {
    return new Uint8Array(bytes instanceof ArrayBuffer ? bytes.slice(0) : bytes);
  } catch {
    throw new Refusal("bad_output", "result is bytes whose buffer was transferred. Send a copy.");
  }
}
