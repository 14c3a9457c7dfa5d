// Cuts a connection's bytes into AMQP frames. A body that spans frames or reads is put together in
// one buffer of its own size, so that a large message is allocated once and not five times.

import { Buffer } from "node:buffer";
import { free, NO_BYTES, Reader } from "../../message/bytes.ts";

export const FRAME = { method: 1, header: 2, body: 3, end: 0xce };

export const BASIC = { class: 60, publish: 40, return: 50, deliver: 60, ack: 80, nack: 120 };

/** A frame's type, channel and size before its payload, and the end marker after it. */
export const FRAME_OVERHEAD = 8;
export const FRAME_HEAD = 7;

/** A content header's class, weight and body size, before the properties. */
export const HEADER_PREFIX = 12;

/** Far more than any broker is set to send. It stops a stream that is not AMQP from filling memory. */
const MAX_FRAME = 64 * 2 ** 20;

export interface Frame {
  type: number;
  channel: number;
  /** For a body, all of it. For any other type, the whole frame with its head and end marker. */
  bytes: Uint8Array;
}

export function bodySize(headerFrame: Uint8Array): number {
  return new Reader(headerFrame, FRAME_HEAD + 4).u64();
}

export class Framing {
  #chunk = NO_BYTES;
  #offset = 0;
  /** Whether any frame is a view of the chunk. Most chunks of a large body are only copied from. */
  #viewed = true;
  /** A reused buffer for a frame that spans reads. */
  #spare = new Uint8Array(FRAME_HEAD);
  #gathered = 0;
  /** By channel, since the frames of different channels may alternate. */
  readonly #bodies = new Map<number, { size: number; filled: number; bytes?: Uint8Array }>();

  /**
   * Call only after `next` has returned nothing. Takes ownership of `chunk`: frames may be views of
   * it.
   */
  feed(chunk: Uint8Array): void {
    if (!this.#viewed) free(this.#chunk);
    this.#viewed = false;
    this.#chunk = new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.length);
    this.#offset = 0;
  }

  next(): Frame | undefined {
    while (true) {
      const whole = this.#gathered === 0 ? this.#cut() : undefined;
      const bytes = whole ?? this.#gather();
      if (!bytes) return undefined;
      if (bytes[bytes.length - 1] !== FRAME.end) throw new Error("A frame has no end marker");
      const type = bytes[0];
      const channel = bytes[1] << 8 | bytes[2];
      if (type === FRAME.header) this.#bodies.set(channel, { size: bodySize(bytes), filled: 0 });
      if (type !== FRAME.body) return { type, channel, bytes: whole ?? bytes.slice() };

      const piece = bytes.subarray(FRAME_HEAD, -1);
      const body = this.#bodies.get(channel);
      if (!body) throw new Error("A body came before its header");
      if (whole && piece.length === body.size) return { type, channel, bytes: piece };
      (body.bytes ??= Buffer.allocUnsafe(body.size)).set(piece, body.filled);
      if ((body.filled += piece.length) < body.size) continue;
      this.#bodies.delete(channel);
      return { type, channel, bytes: body.bytes };
    }
  }

  /** The next frame, if all of it is in the chunk. */
  #cut(): Uint8Array | undefined {
    const chunk = this.#chunk;
    const start = this.#offset;
    if (start + FRAME_HEAD > chunk.length) return undefined;
    const end = start + lengthAt(chunk, start);
    if (end > chunk.length) return undefined;
    this.#viewed = true;
    return chunk.subarray(start, this.#offset = end);
  }

  #gather(): Uint8Array | undefined {
    if (!this.#fill(FRAME_HEAD)) return undefined;
    const length = lengthAt(this.#spare, 0);
    if (length > this.#spare.length) {
      const larger = new Uint8Array(length);
      larger.set(this.#spare.subarray(0, this.#gathered));
      this.#spare = larger;
    }
    if (!this.#fill(length)) return undefined;
    this.#gathered = 0;
    return this.#spare.subarray(0, length);
  }

  #fill(length: number): boolean {
    const count = Math.min(length - this.#gathered, this.#chunk.length - this.#offset);
    if (count > 0) {
      this.#spare.set(this.#chunk.subarray(this.#offset, this.#offset += count), this.#gathered);
      this.#gathered += count;
    }
    return this.#gathered >= length;
  }
}

function lengthAt(bytes: Uint8Array, start: number): number {
  const length = new Reader(bytes, start + 3).u32();
  if (length > MAX_FRAME) throw new Error(`A frame of ${length} bytes is too long`);
  return length + FRAME_OVERHEAD;
}
