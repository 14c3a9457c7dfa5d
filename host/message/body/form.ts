// `body: "form"`: what an HTML form sends, as an object.

import { Refusal } from "../../api/errors.ts";
import { readable, utf8 } from "../bytes.ts";
import { boundaryOf, quoteLabel } from "./labels.ts";

/** Each field costs many times its few bytes. */
const MAX_FIELDS = 1000;

/** The most bytes that the headers of one part may have. */
const MAX_HEAD = 8 * 1024;

/** Some clients put a backslash before a quote. A browser leaves one as it is, even at the end. */
const PARAMETER = /;\s*(\w+)=(?:"((?:\\"(?!;|$)|[^"])*)"|([^;\s]*))/g;

const URL_ENCODED = /^\s*(application\/x-www-form-urlencoded\s*(;|$)|$)/i;

type Field = string | File;

/** A name that is given more than once has a list. Throws a `Refusal`. */
export function decodeForm(
  bytes: Uint8Array,
  contentType: string = "",
): Record<string, Field | Field[]> {
  const boundary = boundaryOf(contentType);
  if (bytes.length === 0) return {};
  if (boundary !== undefined) return byName(partsOf(bytes, boundary));
  if (!URL_ENCODED.test(contentType)) {
    throw new Refusal(
      "bad_input",
      "The body must be application/x-www-form-urlencoded, or multipart/form-data with a " +
        `boundary; got ${quoteLabel(contentType)}`,
    );
  }
  positionsOf("&", bytes, MAX_FIELDS - 1);
  // URLSearchParams would drop a leading "?".
  return byName(new URLSearchParams(`&${readable(bytes)}`));
}

export function byName<Value>(pairs: Iterable<[string, Value]>): Record<string, Value | Value[]> {
  const groups = [...Map.groupBy(pairs, ([name]) => name)];
  return Object.fromEntries(
    groups.map(([name, all]) => [name, all.length === 1 ? all[0][1] : all.map(([, one]) => one)]),
  );
}

/**
 * Deno's `formData()` cuts a name or a file's name at a ";" or "=", and skips a part that it cannot
 * read.
 */
function partsOf(bytes: Uint8Array, boundary: string): [string, Field][] {
  const { length } = utf8(`--${boundary}`);
  const pairAt = (at: number): string => readable(bytes.subarray(at, at + 2));
  const delimiters = positionsOf(`--${boundary}`, bytes, MAX_FIELDS + 1).filter((end) =>
    (end === length || pairAt(end - length - 2) === "\r\n") && /^(--|[ \t\r])/.test(pairAt(end))
  );
  const closing = delimiters.findIndex((end) => pairAt(end) === "--");
  if (closing < 0) throw malformed("it lacks its closing boundary");
  return delimiters.slice(0, closing)
    .map((end, index) => fieldIn(bytes.subarray(end, delimiters[index + 1] - length - 2)))
    // A browser sends a file input that was left empty as a file with no name.
    .filter(([, value]) => typeof value === "string" || value.name || value.size);
}

function fieldIn(part: Uint8Array): [string, Field] {
  const headLength = new TextDecoder("latin1").decode(part.subarray(0, MAX_HEAD))
    .indexOf("\r\n\r\n");
  if (headLength < 0) throw malformed("a part's headers are too long, or do not end");
  const lines = readable(part.subarray(0, headLength)).split("\r\n");
  const header = (start: string): string | undefined =>
    lines.find((line) => line.toLowerCase().startsWith(start))?.slice(start.length).trim();
  const { name, filename }: Partial<Record<string, string>> = Object.fromEntries(
    [...header("content-disposition:")?.matchAll(PARAMETER) ?? []]
      .map(([, key, quoted, bare]) => [key.toLowerCase(), quoted?.replaceAll('\\"', '"') ?? bare]),
  );
  if (name === undefined) throw malformed("a part has no name");
  const body = part.subarray(headLength + 4) as Uint8Array<ArrayBuffer>;
  if (filename === undefined) return [name, readable(body)];
  const type = header("content-type:") || "application/octet-stream";
  return [name, new File([body], filename, { type })];
}

function malformed(cause: string): Refusal {
  return new Refusal("bad_input", `The multipart body cannot be read: ${cause}`);
}

/** Where each `separator` ends. Throws if there are more than `most`. */
function positionsOf(separator: string, bytes: Uint8Array, most: number): number[] {
  const wanted = utf8(separator);
  const found: number[] = [];
  for (let at = bytes.indexOf(wanted[0]); at >= 0; at = bytes.indexOf(wanted[0], at + 1)) {
    let matched = 1;
    while (matched < wanted.length && bytes[at + matched] === wanted[matched]) matched++;
    if (matched === wanted.length && found.push(at + matched) > most) {
      const refusal = new Refusal("too_large", `A form may have at most ${MAX_FIELDS} fields`);
      throw Object.assign(refusal, { source: "input" });
    }
  }
  return found;
}
