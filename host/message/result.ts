// A function's result in bytes: as a worker sends it, and as the store keeps it. Stored results
// outlive a release, so this format changes only with a migration.

import { readable, Reader, Writer } from "./bytes.ts";
import type { Content, Publication } from "./message.ts";
import { readProperties, writeProperties } from "./properties.ts";

export interface Result {
  reply: Content;
  /** Those that may not have been sent yet. */
  publications: Publication[];
}

const scratch = new Writer();

export function encodeResult(result: Result): Uint8Array {
  writeResult(scratch.reset(), result);
  return scratch.take();
}

export function decodeResult(bytes: Uint8Array): Result {
  return readResult(new Reader(bytes));
}

export function writeResult(writer: Writer, { reply, publications }: Result): void {
  writeContent(writer, reply);
  for (const publication of publications) writePublication(writer, publication);
}

/** Publications are not counted, so this reads to the end of `reader`. */
export function readResult(reader: Reader): Result {
  const result: Result = { reply: readContent(reader), publications: [] };
  while (!reader.done) result.publications.push(readPublication(reader));
  return result;
}

export function writePublication(writer: Writer, publication: Publication): void {
  const { target, delay } = publication;
  writeContent(writer.long(JSON.stringify({ target, delay })), publication);
}

export function readPublication(reader: Reader): Publication {
  const { target, delay } = JSON.parse(readable(reader.long()));
  const { properties, body } = readContent(reader);
  return { properties, body, target, delay };
}

export function writeContent(writer: Writer, { properties, body }: Content): void {
  const mark = writer.open();
  writeProperties(writer, properties);
  writer.close(mark).long(body);
}

export function readContent(reader: Reader): Content {
  const properties = readProperties(reader.part(reader.u32()));
  return { properties, body: reader.long() };
}
