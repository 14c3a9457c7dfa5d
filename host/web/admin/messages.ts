// Dead letters and replies, as the dashboard shows them: all text, and of a bounded size.

import type { DeadLetter } from "../../broker/dead/stored_letter.ts";
import { inflate } from "../../message/body/inflate.ts";
import { encodingsOf } from "../../message/body/labels.ts";
import { decodeBody, stringifyJson } from "../../message/body/mod.ts";
import { readable } from "../../message/bytes.ts";
import type { Content } from "../../message/message.ts";
import { showMessage } from "../../message/show_message.ts";
import { excerpt } from "./excerpt.ts";

/** In characters. */
const MAX_SHOWN = 256 * 1024;
const MAX_PREVIEW = 120;

/** A compressed body that holds more bytes than this is shown as it is stored. */
const MAX_INFLATED = 16 * 2 ** 20;

/** The most bytes that a character takes, in any charset. */
const CHARACTER_BYTES = 4;

export interface BodyView {
  body: string;
  /** Only a body in the form "text" can be edited. */
  form: "text" | "start of text" | "base64" | "start of base64";
  size: number;
}

export interface MessageView extends BodyView {
  /** Where it was sent, its properties and its headers. */
  fields: [name: string, value: string][];
}

export type Row = Omit<DeadLetter, "message"> & { preview: string };

export function messageViewOf(content: Content): MessageView {
  const bare = { exchange: "", routingKey: "", redelivered: false, ...content };
  const message = showMessage({ ...bare, body: content.body.subarray(0, 0) });
  const { exchange, routingKey, properties, headers } = message;
  const fields = [
    ...Object.entries({ exchange, routingKey, ...properties }).filter(([, value]) => value !== ""),
    ...Object.entries(headers).map(([name, value]) => [`header ${name}`, value] as const),
  ].filter(([, value]) => value !== undefined).map((
    [name, value],
  ): [string, string] => [name, excerpt(typeof value === "string" ? value : stringifyJson(value))]);
  return { fields, ...bodyViewOf(content) };
}

export function rowOf({ message, errorMessage, ...rest }: DeadLetter): Row {
  const preview = textOf(message, MAX_PREVIEW)?.slice(0, MAX_PREVIEW) ??
    `${message.body.length} bytes`;
  return { ...rest, errorMessage: errorMessage && excerpt(errorMessage), preview };
}

/** The start of a body as text. It is longer than `most` only if the body is. Undefined for bytes. */
export function textOf(
  { body, properties }: Content,
  most: number = MAX_SHOWN,
): string | undefined {
  const { compressions, others } = encodingsOf(readable(properties.contentEncoding));
  const labels = { contentType: readable(properties.contentType), contentEncoding: others.join() };
  const bytes = compressions.length === 0 || body.length === 0
    ? body
    : orUndefined(() => inflate(body, compressions[0], MAX_INFLATED));
  const end = (most + 2) * CHARACTER_BYTES;
  // The cut may split a character, so decoding is tried again with up to three bytes fewer.
  for (let back = 0; bytes && back < CHARACTER_BYTES; back++) {
    const start = bytes.subarray(0, end - back);
    const text = orUndefined(() =>
      decodeBody(start, labels, { body: "text", maxBody: end }) as string
    );
    if (text !== undefined || start.length === bytes.length) return text;
  }
}

/** Up to `most` characters of text, or as many bytes. */
export function bodyViewOf(content: Content, most: number = MAX_SHOWN): BodyView {
  const [text, size] = [textOf(content, most), content.body.length];
  if (text !== undefined) {
    return { body: text.slice(0, most), form: text.length > most ? "start of text" : "text", size };
  }
  const form = size > most ? "start of base64" : "base64";
  return { body: content.body.subarray(0, most).toBase64(), form, size };
}

function orUndefined<Result>(decode: () => Result): Result | undefined {
  try {
    return decode();
  } catch {
    return undefined;
  }
}
