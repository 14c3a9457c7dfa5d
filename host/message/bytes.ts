import type { Text } from "../api/message.ts";

export const NO_BYTES: Uint8Array = new Uint8Array(0);

const encoder = new TextEncoder();
const strict = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const lenient = new TextDecoder("utf-8", { ignoreBOM: true });

export function utf8(text: string): Uint8Array {
  return encoder.encode(text);
}

/** Whether `text` fits in one of AMQP's short strings. A UTF-16 unit takes up to three bytes. */
export function isShort(text: Text): boolean {
  return text.length <= 255 / 3 || (typeof text === "string" ? utf8(text) : text).length <= 255;
}

/** A string if it is UTF-8, and otherwise a copy of the bytes. */
export function exact(text: Text): Text {
  if (typeof text === "string") return text;
  try {
    return strict.decode(text);
  } catch {
    return new Uint8Array(text);
  }
}

/** For display and comparison only: bytes that are not UTF-8 become U+FFFD. */
export function readable(text: Text): string;
export function readable(text: Text | undefined): string | undefined;
export function readable(text: Text | undefined): string | undefined {
  return text instanceof Uint8Array ? lenient.decode(text) : text;
}

/** Cuts `text` to at most `limit` bytes of UTF-8, between characters. Replaces lone surrogates. */
export function truncate(text: string, limit: number): string {
  text = text.toWellFormed();
  if (text.length * 3 <= limit) return text;
  const { read } = encoder.encodeInto(text, new Uint8Array(limit));
  if (read === text.length) return text;
  return `${text.slice(0, encoder.encodeInto(text, new Uint8Array(limit - 3)).read)}…`;
}

/** Reads big-endian values, and throws a RangeError instead of running past the end. */
export class Reader {
  constructor(
    readonly source: Uint8Array,
    public offset: number = 0,
    readonly end: number = source.length,
  ) {}

  get done(): boolean {
    return this.offset >= this.end;
  }

  u8(): number {
    return this.source[this.skip(1)];
  }

  u16(): number {
    const at = this.skip(2);
    return this.source[at] << 8 | this.source[at + 1];
  }

  u32(): number {
    const bytes = this.source;
    const at = this.skip(4);
    return (bytes[at] << 24 | bytes[at + 1] << 16 | bytes[at + 2] << 8 | bytes[at + 3]) >>> 0;
  }

  /** Exact up to 2^53. */
  u64(): number {
    return this.u32() * 2 ** 32 + this.u32();
  }

  bytes(length: number): Uint8Array {
    return this.source.subarray(this.skip(length), this.offset);
  }

  /** A reader of the next `length` bytes. It costs less than a view of them. */
  part(length: number): Reader {
    return new Reader(this.source, this.skip(length), this.offset);
  }

  view(length: number): DataView {
    return new DataView(this.source.buffer, this.source.byteOffset + this.skip(length), length);
  }

  /** Up to 255 bytes, after their count. */
  short(): Uint8Array {
    return this.bytes(this.u8());
  }

  /** Any number of bytes, after their count. */
  long(): Uint8Array {
    return this.bytes(this.u32());
  }

  /** Moves on by `length` bytes, and returns where they start. */
  skip(length: number): number {
    const at = this.offset;
    if (at + length > this.end) throw new RangeError("the data ends too early");
    this.offset += length;
    return at;
  }
}

const SLAB = 32 * 1024;

/** Large slabs that are free again. Held weakly, so that they go when the burst is over. */
const freeSlabs: WeakRef<ArrayBufferLike>[] = [];

/** Lets a writer use the memory of what `take` returned again. Allocating megabytes is slow. */
export function recycle({ buffer }: Uint8Array): void {
  if (buffer.byteLength > SLAB && freeSlabs.push(new WeakRef(buffer)) > 8) freeSlabs.shift();
}

/**
 * Frees `bytes` now, if they are large and fill their whole buffer. Nothing may use them
 * afterwards. Left to V8, every 64 MB of dead buffers would cost a collection of the whole heap.
 */
export function free({ buffer, length }: Uint8Array): void {
  // Node 20 has no `transfer`.
  if (length >= SLAB && length === buffer.byteLength) (buffer as ArrayBuffer).transfer?.(0);
}

function slabOf(size: number): Uint8Array {
  if (size <= SLAB) return new Uint8Array(SLAB);
  const index = freeSlabs.findLastIndex((slab) => (slab.deref()?.byteLength ?? 0) >= size);
  return index < 0 ? new Uint8Array(size) : new Uint8Array(freeSlabs.splice(index, 1)[0].deref()!);
}

/** Writes big-endian values. What `take` returns is not written to again, unless it is recycled. */
export class Writer {
  #slab = NO_BYTES;
  #start = 0;
  #end = 0;

  /** Bytes written since the last `take`. */
  get length(): number {
    return this.#end - this.#start;
  }

  u8(value: number): this {
    this.reserve(1);
    this.#slab[this.#end++] = value;
    return this;
  }

  u16(value: number): this {
    this.reserve(2);
    this.#slab[this.#end++] = value >>> 8;
    this.#slab[this.#end++] = value;
    return this;
  }

  u32(value: number): this {
    this.reserve(4);
    this.#end += 4;
    return this.#setU32(this.#end - 4, value);
  }

  /** For a safe integer. A negative one is written in two's complement. */
  u64(value: number): this {
    return this.u32(Math.floor(value / 2 ** 32)).u32(value);
  }

  /** A view of the next `length` bytes, to be filled at once. */
  view(length: number): DataView {
    this.reserve(length);
    this.#end += length;
    return new DataView(this.#slab.buffer, this.#end - length, length);
  }

  bytes(value: Text): this {
    if (value.length === 0) return this;
    if (typeof value === "string") {
      this.reserve(value.length * 3);
      this.#end += encoder.encodeInto(value, this.#slab.subarray(this.#end)).written;
    } else {
      this.reserve(value.length);
      this.#slab.set(value, this.#end);
      this.#end += value.length;
    }
    return this;
  }

  /** Up to 255 bytes, after their count. */
  short(value: Text, what: string): this {
    const mark = this.u8(0).length;
    const length = this.bytes(value).length - mark;
    if (length > 255) throw new RangeError(`${what} must be at most 255 bytes; got ${length}`);
    this.#slab[this.#start + mark - 1] = length;
    return this;
  }

  /** Any number of bytes, after their count. */
  long(value: Text): this {
    const mark = this.open();
    return this.bytes(value).close(mark);
  }

  /** Leaves room for the count of the bytes that follow, which `close` fills in. */
  open(): number {
    return this.u32(0).length;
  }

  close(mark: number): this {
    return this.#setU32(this.#start + mark - 4, this.length - mark);
  }

  take(): Uint8Array {
    const taken = this.#slab.subarray(this.#start, this.#end);
    this.#start = this.#end;
    // One large message must not pin its memory for as long as the writer lives.
    if (this.#slab.length > SLAB) this.#moveTo(NO_BYTES);
    return taken;
  }

  /** Forgets what was written since the last `take`, such as half of a value that was refused. */
  reset(): this {
    this.#end = this.#start;
    return this;
  }

  reserve(more: number): void {
    if (this.#end + more > this.#slab.length) this.#moveTo(slabOf(2 * this.length + more));
  }

  /** Goes on in `slab`, with what has not been taken. */
  #moveTo(slab: Uint8Array): void {
    slab.set(this.#slab.subarray(this.#start, this.#end));
    this.#slab = slab;
    this.#end -= this.#start;
    this.#start = 0;
  }

  #setU32(at: number, value: number): this {
    this.#slab[at] = value >>> 24;
    this.#slab[at + 1] = value >>> 16;
    this.#slab[at + 2] = value >>> 8;
    this.#slab[at + 3] = value;
    return this;
  }
}
