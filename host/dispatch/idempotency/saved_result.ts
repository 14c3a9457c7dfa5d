// A function's result as the store keeps it. This is part of the store's schema.

import { readable, Reader, Writer } from "../../message/bytes.ts";
import type { Content, Publication } from "../../message/message.ts";
import { decodeProperties, encodeProperties } from "../../message/properties.ts";

export interface Result {
  reply: Content;
  /** The publications that may not have been sent yet. */
  publications: Publication[];
}

const writer = new Writer();

export function encodeResult({ reply, publications }: Result): Uint8Array {
  writer.reset().long(encodeProperties(reply.properties)).long(reply.body);
  for (const { target, delay, properties, body } of publications) {
    writer.long(JSON.stringify({ target, delay })).long(encodeProperties(properties)).long(body);
  }
  return writer.take();
}

export function decodeResult(bytes: Uint8Array): Result {
  const reader = new Reader(bytes);
  const content = (): Content => ({
    properties: decodeProperties(reader.long()),
    body: reader.long(),
  });
  const result: Result = { reply: content(), publications: [] };
  while (!reader.done) {
    result.publications.push({ ...JSON.parse(readable(reader.long())), ...content() });
  }
  return result;
}
