// AMQP field tables, with the type tags that RabbitMQ uses. Headers travel through Warren as
// `Field`s, whose values are never decoded on the way, so a copy keeps each one's bytes and type.

import type { Headers, HeaderValue, Text } from "../api/message.ts";
import { exact, readable, Reader, utf8, Writer } from "./bytes.ts";

/**
 * The names that have been looked for, in UTF-8, so that each is encoded once. They come from
 * Warren's code and from configs, and never from a message.
 */
const SOUGHT = new Map<string, Uint8Array>();

function bytesOfName(name: string): Uint8Array {
  let bytes = SOUGHT.get(name);
  if (!bytes) SOUGHT.set(name, bytes = utf8(name));
  return bytes;
}

/** One entry of a table. Most are only passed on, so nothing of it is decoded until it is read. */
export class Field {
  readonly #table: Uint8Array;
  readonly #start: number;
  readonly #end: number;
  #name?: Text;

  /** Reads past the entry. */
  constructor(reader: Reader) {
    this.#table = reader.source;
    this.#start = reader.offset;
    reader.skip(reader.u8());
    skipValue(reader);
    this.#end = reader.offset;
  }

  get name(): Text {
    return this.#name ??= exact(new Reader(this.#table, this.#start).short());
  }

  /** The whole entry, as on the wire. */
  get bytes(): Uint8Array {
    return this.#table.subarray(this.#start, this.#end);
  }

  /** Its type tag and payload, as on the wire. */
  get value(): Uint8Array {
    return this.#table.subarray(this.valueReader().offset, this.#end);
  }

  /** Stands at the type tag. */
  valueReader(): Reader {
    return new Reader(this.#table, this.#start + 1 + this.#table[this.#start]);
  }

  isNamed(name: string): boolean {
    return this.hasName(bytesOfName(name));
  }

  hasName(name: Uint8Array): boolean {
    if (this.#table[this.#start] !== name.length) return false;
    // From the end, since Warren's own names all begin alike.
    for (let at = name.length; at > 0; at--) {
      if (this.#table[this.#start + at] !== name[at - 1]) return false;
    }
    return true;
  }

  renamed(name: Text): Field {
    return new Field(new Reader(scratch.reset().short(name, NAME).bytes(this.value).take()));
  }
}

const NAME = "A header's name";

const MAX_DEPTH = 64;

const WIDTHS: Record<string, number | undefined> = {
  V: 0,
  t: 1,
  b: 1,
  B: 1,
  s: 2,
  u: 2,
  I: 4,
  i: 4,
  f: 4,
  D: 5,
  d: 8,
  l: 8,
  L: 8,
  T: 8,
};

const scratch = new Writer();

export function splitTable(table: Uint8Array | undefined): Field[] {
  const fields: Field[] = [];
  for (const reader = table && new Reader(table); reader && !reader.done;) {
    fields.push(new Field(reader));
  }
  return fields;
}

/** `more` follow the fields. Those of them that are undefined are left out. */
export function joinTable(fields: readonly Field[], ...more: Headers[]): Uint8Array {
  scratch.reset();
  for (const field of fields) scratch.bytes(field.bytes);
  for (const headers of more) writeEntries(scratch, headers, "headers", 0);
  return scratch.take();
}

/** The value of one header, without decoding the others. A nested value reads as undefined. */
export function scalarIn(fields: readonly Field[], name: string): HeaderValue | undefined {
  const reader = valueIn(fields, name);
  return reader && readScalar(reader);
}

/** A header that is text or bytes, as `readable` gives it. That is quicker than an exact reading. */
export function textIn(fields: readonly Field[], name: string): string | undefined {
  const reader = valueIn(fields, name);
  if (!reader) return undefined;
  const tag = String.fromCharCode(reader.u8());
  return tag === "S" || tag === "x" ? readable(reader.long()) : undefined;
}

/** The items of a header that is a list. An item that is itself nested reads as undefined. */
export function listIn(
  fields: readonly Field[],
  name: string,
): (HeaderValue | undefined)[] | undefined {
  const list = valueIn(fields, name);
  if (!list || String.fromCharCode(list.u8()) !== "A") return undefined;
  const items: (HeaderValue | undefined)[] = [];
  for (const reader = list.part(list.u32()); !reader.done;) items.push(readScalar(reader));
  return items;
}

function valueIn(fields: readonly Field[], name: string): Reader | undefined {
  if (fields.length === 0) return undefined;
  const sought = bytesOfName(name);
  for (const field of fields) if (field.hasName(sought)) return field.valueReader();
}

function readScalar(reader: Reader): HeaderValue | undefined {
  const tag = String.fromCharCode(reader.source[reader.offset]);
  return tag === "A" || tag === "F" ? void skipValue(reader) : readValue(reader, 0);
}

function skipValue(reader: Reader): void {
  reader.skip(WIDTHS[String.fromCharCode(reader.u8())] ?? reader.u32());
}

/** A header that holds a whole number of any width, or undefined for anything else. */
export function countIn(fields: readonly Field[], name: string): number | undefined {
  const value = scalarIn(fields, name);
  const count = typeof value === "bigint" ? Number(value) : value;
  return typeof count === "number" && Number.isSafeInteger(count) && count >= 0 ? count : undefined;
}

export function decodeTable(table: Uint8Array | undefined, depth: number = 0): Headers {
  return Object.fromEntries(
    splitTable(table).map((field) => [readable(field.name), readValue(field.valueReader(), depth)]),
  );
}

/** Entries whose value is undefined are left out. */
export function encodeTable(headers: Headers): Uint8Array {
  return joinTable([], headers);
}

export function fieldsOf(headers: Headers): Field[] {
  return splitTable(encodeTable(headers));
}

function readValue(reader: Reader, depth: number): HeaderValue {
  if (depth > MAX_DEPTH) throw new RangeError(`headers nest deeper than ${MAX_DEPTH} levels`);
  const tag = String.fromCharCode(reader.u8());
  switch (tag) {
    case "S":
      return exact(reader.long());
    case "x":
      return new Uint8Array(reader.bytes(reader.u32()));
    case "V":
      return null;
    case "t":
      return reader.u8() !== 0;
    case "B":
      return reader.u8();
    case "u":
      return reader.u16();
    case "i":
      return reader.u32();
    case "b":
      return reader.view(1).getInt8(0);
    case "s":
      return reader.view(2).getInt16(0);
    case "I":
      return reader.view(4).getInt32(0);
    case "l":
    case "L":
      return reader.view(8).getBigInt64(0);
    case "f":
      return reader.view(4).getFloat32(0);
    case "d":
      return reader.view(8).getFloat64(0);
    case "D": {
      const places = reader.u8();
      return Number(`${reader.view(4).getInt32(0)}e-${places}`);
    }
    case "T": {
      const seconds = reader.view(8).getBigUint64(0);
      const date = new Date(Number(seconds) * 1000);
      return Number.isNaN(date.getTime()) ? seconds : date;
    }
    case "F":
      return decodeTable(reader.bytes(reader.u32()), depth + 1);
    case "A": {
      const items: HeaderValue[] = [];
      const inner = new Reader(reader.bytes(reader.u32()));
      while (!inner.done) items.push(readValue(inner, depth + 1));
      return items;
    }
    default:
      throw new RangeError(`a header has the unknown type ${JSON.stringify(tag)}`);
  }
}

function writeEntries(writer: Writer, headers: Headers, path: string, depth: number): void {
  for (const name of Object.keys(headers)) {
    const value = headers[name];
    if (value !== undefined) {
      writeValue(writer.short(SOUGHT.get(name) ?? name, NAME), value, `${path}.${name}`, depth);
    }
  }
}

function writeValue(writer: Writer, value: unknown, path: string, depth: number): void {
  if (depth > MAX_DEPTH) throw new RangeError(`headers nest deeper than ${MAX_DEPTH} levels`);
  if (typeof value === "string") {
    if (!value.isWellFormed()) throw new TypeError(`${path} has a lone surrogate`);
    tagged(writer, "S").long(value);
  } else if (typeof value === "boolean") tagged(writer, "t").u8(Number(value));
  else if (value === null) tagged(writer, "V");
  else if (value instanceof Uint8Array) tagged(writer, "x").long(value);
  else if (typeof value === "number" && Number.isFinite(value)) {
    if (Object.is(value, value | 0)) tagged(writer, "I").u32(value);
    else if (value !== 0 && Number.isSafeInteger(value)) tagged(writer, "l").u64(value);
    else tagged(writer, "d").view(8).setFloat64(0, value);
  } else if (typeof value === "bigint" && BigInt.asIntN(64, value) === value) {
    tagged(writer, "l").view(8).setBigInt64(0, value);
  } else if (value instanceof Date && value.getTime() >= 0) {
    tagged(writer, "T").view(8).setBigUint64(0, BigInt(Math.floor(value.getTime() / 1000)));
  } else if (Array.isArray(value)) {
    const mark = tagged(writer, "A").open();
    for (let index = 0; index < value.length; index++) {
      writeValue(writer, value[index], `${path}[${index}]`, depth + 1);
    }
    writer.close(mark);
  } else if (isRecord(value)) {
    const mark = tagged(writer, "F").open();
    writeEntries(writer, value as Headers, path, depth + 1);
    writer.close(mark);
  } else {
    const shown = typeof value === "object" ? `a ${value.constructor?.name}` : String(value);
    throw new TypeError(`${path} is ${shown}, which a header cannot hold`);
  }
}

function tagged(writer: Writer, tag: string): Writer {
  return writer.u8(tag.charCodeAt(0));
}

/** Whether `value` is a plain object. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || prototype === Object.prototype;
}
