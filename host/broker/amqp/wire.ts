// Everything that reaches into amqplib, whose version is pinned for this file's sake.
//
// Deliveries, publishes and acks bypass amqplib, so that properties keep every byte, and so that
// one socket write can carry a whole tick's work.

import { Buffer } from "node:buffer";
import type { OnReadOpts, Socket } from "node:net";
import type { Channel, ChannelModel } from "amqplib";
import type { Text } from "../../api/message.ts";
import { recycle, Writer } from "../../message/bytes.ts";
import { BASIC, FRAME, FRAME_OVERHEAD, Framing, HEADER_PREFIX } from "./framing.ts";
import { type Listener, MessageAssembler } from "./assembler.ts";

/** The callbacks of the method that has been sent, and of a close. */
interface Waiting {
  reply?: unknown;
  pendingClose?: unknown;
}

interface Internals extends Waiting {
  stream: Socket;
  channels: ({ channel: Channel & Waiting } | null | undefined)[];
  blocked?: boolean;
  frameMax: number;
  recvSinceLastCheck: boolean;
  unparsed: { bytes: Uint8Array };
  recvFrame(): unknown;
}

const listeners = new WeakMap<Channel, Listener>();

/** Reads up to this size share a slab, since a buffer of its own costs more than such a read. */
const SMALL_READ = 4096;
const smallReads = new Writer();

function internals(owner: ChannelModel | Channel): Internals {
  return owner.connection as unknown as Internals;
}

/** Reads one socket. The handshake goes to amqplib, and later reads bypass Node's streams. */
export class SocketReader {
  readonly socketOptions: { onread: OnReadOpts };
  /** All that the broker sent during the handshake. amqplib drops its reason for a refusal. */
  readonly handshake: Uint8Array[] = [];
  #take?: (chunk: Uint8Array) => void;

  constructor() {
    // Each read is copied, since frames are views of it and its buffer is read into again.
    const arrived = (socket: Socket, read: Uint8Array): void => {
      if (this.#take) {
        return this.#take(
          read.length > SMALL_READ ? Buffer.from(read) : smallReads.bytes(read).take(),
        );
      }
      const chunk = Buffer.from(read);
      this.handshake.push(chunk);
      socket.push(chunk);
    };
    const onread = {
      buffer: new Uint8Array(64 * 1024),
      callback(this: Socket, count: number, buffer: Uint8Array): true {
        arrived(this, buffer.subarray(0, count));
        return true;
      },
    };
    this.socketOptions = { onread };
  }

  /**
   * From now on Warren splits the frames, and messages and confirms go to `listen`, not to amqplib.
   */
  takeOver(model: ChannelModel): void {
    const connection = internals(model);
    const decodeUnparsed = connection.recvFrame;
    const assembler = new MessageAssembler((number) => {
      const slot = connection.channels[number];
      return slot ? listenerOf(slot.channel) : undefined;
    });
    const framing = new Framing();
    framing.feed(connection.unparsed.bytes);
    // amqplib takes frames until there is none, whenever the socket is readable.
    connection.recvFrame = () => {
      for (let frame; (frame = framing.next());) {
        if (assembler.take(frame)) continue;
        const { buffer, byteOffset, length } = frame.bytes;
        connection.unparsed.bytes = Buffer.from(buffer, byteOffset, length);
        return decodeUnparsed.call(connection);
      }
      return false;
    };
    const [takeFrames] = connection.stream.listeners("readable");
    this.#take = (chunk) => {
      connection.recvSinceLastCheck = true;
      framing.feed(chunk);
      takeFrames();
    };
    // The stream may still hold what came just after the handshake, and must flow to report its end.
    connection.stream.removeAllListeners("readable").on("data", this.#take).resume();
  }
}

/**
 * amqplib formats several stack traces for each channel that closes, and nothing reads them. Deno
 * maps each frame to its source, which made those a tenth of a start with 200 functions.
 */
export function withoutStacks<Result>(work: () => Result): Result {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 0;
  try {
    return work();
  } finally {
    Error.stackTraceLimit = limit;
  }
}

/** The most bytes of properties that one message can have: they must fit in one frame. */
export function maxPropertyBytesOf(model: ChannelModel): number {
  return internals(model).frameMax - FRAME_OVERHEAD - HEADER_PREFIX;
}

/**
 * The socket under a channel, to stop reading from it for a while. RabbitMQ has no prefetch in
 * bytes, so TCP's backpressure is the only bound on them. A pause holds up the whole connection.
 */
export function socketOf(channel: Channel): Pick<Socket, "pause" | "resume"> {
  return internals(channel).stream;
}

/** Whether an alarm blocks the connection, or Warren has stopped reading from it. */
export function isHeldUp(model: ChannelModel): boolean {
  const { blocked, stream } = internals(model);
  return blocked || stream.isPaused();
}

/** A value for each method that waits for the broker's answer, the same for as long as it waits. */
export function unansweredMethodsOf(model: ChannelModel): unknown[] {
  const connection = internals(model);
  return [connection, ...connection.channels.map((slot) => slot?.channel)]
    .flatMap((owner) => owner?.reply ?? owner?.pendingClose ?? []);
}

/** amqplib only half-closes its socket, which a silent peer would keep open for ever. */
export function destroy(model: ChannelModel, cause = "Warren closed the connection"): void {
  internals(model).stream.destroy(new Error(cause));
}

/**
 * Replaces the channel's listener. The callback of amqplib's `consume` gets only a basic.cancel.
 */
export function listen(channel: Channel, listener: Listener): void {
  listeners.set(channel, listener);
}

export function listenerOf(channel: Channel): Listener | undefined {
  return listeners.get(channel);
}

/** How many of one channel's bytes may wait for the socket before it takes no more publishes. */
const MAX_UNSENT = 4 * 2 ** 20;
const SMALL_WRITE = 16 * 1024;

export interface FrameWriterEvents {
  /** The owner's last chance to add frames to this tick's write. */
  beforeFlush?(): void;
  /** The socket has taken some bytes, so there may be room again. */
  sent?(): void;
}

/** Collects one channel's publishes and acks, and writes them to the socket once a tick. */
export class FrameWriter {
  readonly #connection: Internals;
  readonly #channel: number;
  readonly #writer = new Writer();
  readonly #events: FrameWriterEvents;
  #unsent = 0;
  #state: "idle" | "due" | "closed" = "idle";

  constructor(channel: Channel, events: FrameWriterEvents = {}) {
    this.#connection = internals(channel);
    this.#channel = (channel as unknown as { ch: number }).ch;
    this.#events = events;
    // A frame for a closed channel would end the connection, or reach the number's next owner.
    channel.once("close", () => this.#state = "closed");
  }

  /** False while the broker reads less than is written, as under an alarm. Publishers then wait. */
  get hasRoom(): boolean {
    return this.#unsent + this.#writer.length < MAX_UNSENT;
  }

  /** The names must be at most 255 bytes, and the properties must fit in `maxPropertyBytesOf`. */
  publish(
    exchange: Text,
    routingKey: Text,
    mandatory: boolean,
    properties: Uint8Array,
    body: Uint8Array,
  ): void {
    const writer = this.#writer;
    const piece = this.#connection.frameMax - FRAME_OVERHEAD;
    const frames = 2 + Math.ceil(body.length / piece);
    writer.reserve(2048 + properties.length + body.length + frames * FRAME_OVERHEAD);

    const method = this.#begin(FRAME.method);
    writer.u16(BASIC.class).u16(BASIC.publish).u16(0);
    writer.short(exchange, "An exchange").short(routingKey, "A routing key").u8(Number(mandatory));
    this.#end(method);

    const header = this.#begin(FRAME.header);
    writer.u16(BASIC.class).u16(0).u32(0).u32(body.length).bytes(properties);
    this.#end(header);

    for (let start = 0; start < body.length; start += piece) {
      const frame = this.#begin(FRAME.body);
      writer.bytes(body.length <= piece ? body : body.subarray(start, start + piece));
      this.#end(frame);
    }
    this.schedule();
  }

  ack(tag: number, multiple: boolean): void {
    this.#settle(BASIC.ack, tag, Number(multiple));
  }

  /** Uses nack, which from RabbitMQ 4.3 on is not counted as a failed delivery, as reject is. */
  requeue(tag: number): void {
    this.#settle(BASIC.nack, tag, 0b10);
  }

  schedule(): void {
    if (this.#state !== "idle") return;
    this.#state = "due";
    queueMicrotask(() => this.#flush());
  }

  /** Writes what is due, and nothing after that. */
  close(): void {
    this.#flush();
    this.#state = "closed";
  }

  #flush(): void {
    if (this.#state !== "due") return;
    this.#events.beforeFlush?.();
    this.#state = "idle";
    if (this.#writer.length === 0) return;
    const bytes = this.#writer.take();
    const { stream } = this.#connection;
    // A callback costs a turn of Node's tick queue. This write needs none: it cannot have used up
    // the room, and any that follows while it is unsent is counted.
    if (bytes.length <= SMALL_WRITE && stream.writableLength === 0) return void stream.write(bytes);
    this.#unsent += bytes.length;
    stream.write(bytes, () => {
      this.#unsent -= bytes.length;
      recycle(bytes);
      this.#events.sent?.();
    });
  }

  #settle(method: number, tag: number, flags: number): void {
    const frame = this.#begin(FRAME.method);
    this.#writer.u16(BASIC.class).u16(method).u64(tag).u8(flags);
    this.#end(frame);
    this.schedule();
  }

  #begin(type: number): number {
    return this.#writer.u8(type).u16(this.#channel).open();
  }

  #end(mark: number): void {
    this.#writer.close(mark).u8(FRAME.end);
  }
}
