// Frames between the host and one worker. All that is sent in one tick goes out in one write.

import { Reader, recycle, Writer } from "../message/bytes.ts";

export interface Stream {
  read(into: Uint8Array): Promise<number | null>;
  write(bytes: Uint8Array): Promise<number>;
}

const CHUNK = 64 * 1024;
/** From this size on, a frame counts as `large`. */
const LARGE_FRAME = 2 ** 20;

/** A frame is its length, its kind, a number such as a call's id, and a payload. */
export class Link {
  /** False once `receive` has found that the other side has gone. */
  open = true;
  /** The bytes of the large frames in both directions, and of the largest. Its reader resets it. */
  large = { total: 0, largest: 0 };
  readonly #stream: Stream;
  readonly #writer = new Writer();
  #writing?: Promise<void>;
  #flushScheduled = false;

  constructor(stream: Stream) {
    this.#stream = stream;
  }

  send(kind: number, id: number, fill?: (writer: Writer) => void): void {
    const mark = this.#writer.open();
    this.#writer.u8(kind).u32(id);
    fill?.(this.#writer);
    this.#writer.close(mark);
    this.#count(this.#writer.length - mark);
    if (this.#flushScheduled) return;
    this.#flushScheduled = true;
    queueMicrotask(this.flush);
  }

  /** Resolves when all is written, or the other side has gone. */
  readonly flush = (): Promise<void> | undefined => {
    this.#flushScheduled = false;
    if (this.#writer.length > 0) this.#writing ??= this.#writeAll();
    return this.#writing;
  };

  /**
   * Reads until the other side closes. Payloads stay valid. `afterBurst` runs, and is awaited,
   * after the frames of each read. Throws at a frame longer than `limit`, or if `onFrame` does.
   */
  async receive(
    limit: number,
    onFrame: (kind: number, id: number, payload: Reader) => void,
    afterBurst: () => void | Promise<void>,
  ): Promise<void> {
    let buffer = new Uint8Array(CHUNK);
    let start = 0;
    let end = 0;
    while (true) {
      const count = await this.#stream.read(buffer.subarray(end)).catch(() => null);
      if (count === null) return void (this.open = false);
      end += count;
      let wanted = 4;
      while (end - start >= 4) {
        const unread = new Reader(buffer, start, end);
        wanted = 4 + unread.u32();
        if (wanted > limit) throw new RangeError(`a frame of ${wanted} bytes is too long`);
        if (end - start < wanted) break;
        const frame = unread.part(wanted - 4);
        start += wanted;
        wanted = 4;
        onFrame(frame.u8(), frame.u32(), frame);
      }
      if (start + wanted > buffer.length || (start === end && buffer.length - end < CHUNK / 8)) {
        this.#count(wanted);
        const next = new Uint8Array(Math.max(CHUNK, wanted));
        next.set(buffer.subarray(start, end));
        [buffer, start, end] = [next, 0, end - start];
      }
      await afterBurst();
    }
  }

  #count(frameBytes: number): void {
    if (frameBytes < LARGE_FRAME) return;
    this.large.total += frameBytes;
    this.large.largest = Math.max(this.large.largest, frameBytes);
  }

  async #writeAll(): Promise<void> {
    while (this.#writer.length > 0) {
      let bytes = this.#writer.take();
      while (bytes.length > 0) {
        // If the other side has gone, `receive` finds out.
        bytes = bytes.subarray(await this.#stream.write(bytes).catch(() => Infinity));
      }
      recycle(bytes);
    }
    this.#writing = undefined;
  }
}
