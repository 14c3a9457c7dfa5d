// `body: "form"`: what an HTML form sends, as an object.

import { Refusal } from "../../api/errors.ts";
import { readable, utf8 } from "../bytes.ts";
import { boundaryOf, quoteLabel } from "./labels.ts";

/** Each field costs many times its few bytes. */
const MAX_FIELDS = 1000;

const URL_ENCODED = /^\s*(application\/x-www-form-urlencoded\s*(;|$)|$)/i;

type Field = string | File;

/** A name that is given more than once has a list. Throws a `Refusal`. */
export async function decodeForm(
  bytes: Uint8Array,
  contentType: string = "",
): Promise<Record<string, Field | Field[]>> {
  const boundary = boundaryOf(contentType);
  if (bytes.length === 0) return {};
  if (boundary !== undefined) return byName(await partsOf(bytes, boundary));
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

async function partsOf(bytes: Uint8Array, boundary: string): Promise<[string, Field][]> {
  const malformed = (cause: string): Refusal =>
    new Refusal("bad_input", `The multipart body cannot be read: ${cause}`);
  const end = positionsOf(`--${boundary}`, bytes, MAX_FIELDS + 1).at(-1);
  // Deno's parser would take a body that was cut short, and leave out its last part.
  if (end === undefined || readable(bytes.subarray(end, end + 2)) !== "--") {
    throw malformed("it lacks its closing boundary");
  }
  const headers = { "content-type": `multipart/form-data; boundary="${boundary}"` };
  const form = await new Response(bytes as Uint8Array<ArrayBuffer>, { headers }).formData()
    .catch(() => Promise.reject(malformed("a part is malformed")));
  // A browser sends a file input that was left empty as a file with no name.
  return [...form].filter(([, value]) => typeof value === "string" || value.name || value.size);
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
