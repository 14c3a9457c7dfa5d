// Everything that reaches into amqplib, whose version is pinned for this file's sake.
//
// amqplib decodes properties with loss: it rounds 64-bit integers, forgets each number's type and
// replaces bytes that are not UTF-8. So content headers are taken out of its way here, and
// messages are framed here. Framing them also lets one socket write carry a whole tick's work.

import { Buffer } from "node:buffer";
import type { OnReadOpts, Socket } from "node:net";
import type { Channel, ChannelModel, Message as AmqplibMessage } from "amqplib";
import { readable, Reader, recycle, type Text, Writer } from "../contract/bytes.ts";
import type { Received } from "../contract/message.ts";
import { decodeProperties } from "../contract/properties.ts";
import {
  bodySize,
  FRAME,
  type Frame,
  FRAME_HEAD,
  FRAME_OVERHEAD,
  Framing,
  HEADER_PREFIX,
} from "./framing.ts";

interface Internals {
  stream: Socket;
  frameMax: number;
  recvSinceLastCheck: boolean;
  unparsed: { bytes: Uint8Array };
  recvFrame(): unknown;
}

const BASIC = { class: 60, publish: 40, deliver: 60, ack: 80, nack: 120 };
const DELIVER = BASIC.class << 16 | BASIC.deliver;
const ACK = BASIC.class << 16 | BASIC.ack;

function internals(owner: ChannelModel | Channel): Internals {
  return owner.connection as unknown as Internals;
}

/** The reads of one socket. They go to amqplib for the handshake, and then past Node's streams. */
export class Inflow {
  readonly socketOptions: { onread: OnReadOpts };
  #take?: (chunk: Uint8Array) => void;

  constructor() {
    const arrived = (socket: Socket, chunk: Buffer): unknown =>
      this.#take ? this.#take(chunk) : socket.push(chunk);
    const onread = {
      buffer: new Uint8Array(64 * 1024),
      callback(this: Socket, count: number, buffer: Uint8Array): true {
        // A copy, since frames are views of it and the buffer is read into again.
        arrived(this, Buffer.from(buffer.subarray(0, count)));
        return true;
      },
    };
    this.socketOptions = { onread };
  }

  /**
   * From now on, frames are cut here, and a message's `properties` are the bytes from the wire.
   * Read it with `toReceived`.
   */
  takeOver(model: ChannelModel): void {
    const connection = internals(model);
    const decodeUnparsed = connection.recvFrame;
    const framing = new Framing();
    framing.feed(connection.unparsed.bytes);
    const byAmqplib = ({ bytes }: Frame): unknown => {
      connection.unparsed.bytes = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      return decodeUnparsed.call(connection);
    };
    // amqplib takes frames until there is none, whenever the socket is readable.
    connection.recvFrame = () => {
      const frame = framing.next();
      return frame ? decodeTraffic(frame) ?? byAmqplib(frame) : false;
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

/** The frames that come with every message. In Deno, each string costs amqplib a runtime call. */
function decodeTraffic({ type, channel, bytes }: Frame): object | undefined {
  if (type === FRAME.body) return { channel, content: bytes };
  if (type === FRAME.header) {
    const fields = bytes.subarray(FRAME_HEAD + HEADER_PREFIX, -1);
    return { id: BASIC.class, channel, size: bodySize(bytes), fields };
  }
  const reader = new Reader(bytes, FRAME_HEAD);
  const id = type === FRAME.method && reader.u32();
  if (id === ACK) {
    return { id, channel, fields: { deliveryTag: readTag(reader), multiple: readFlag(reader) } };
  }
  if (id !== DELIVER) return undefined;
  const fields = {
    consumerTag: readable(reader.short()),
    deliveryTag: readTag(reader),
    redelivered: readFlag(reader),
    exchange: readable(reader.short()),
    routingKey: readable(reader.short()),
  };
  return { id, channel, fields };
}

function readTag(reader: Reader): number {
  return reader.u32() * 2 ** 32 + reader.u32();
}

function readFlag(reader: Reader): boolean {
  return (reader.u8() & 1) === 1;
}

export function toReceived({ fields, properties, content }: AmqplibMessage): Received {
  return {
    exchange: fields.exchange,
    routingKey: fields.routingKey,
    redelivered: fields.redelivered,
    properties: decodeProperties(properties as unknown as Uint8Array),
    body: content,
  };
}

/** The most bytes of properties that one message can have: they must fit in one frame. */
export function propertyRoom(model: ChannelModel): number {
  return internals(model).frameMax - FRAME_OVERHEAD - HEADER_PREFIX;
}

/** amqplib only half-closes its socket, which a silent peer would keep open for ever. */
export function destroy(model: ChannelModel): void {
  internals(model).stream.destroy(new Error("Warren closed the connection"));
}

/** Calls `settled` for each confirm. amqplib's own handlers know only of its own publishes. */
export function onConfirm(
  channel: Channel,
  settled: (tag: number, multiple: boolean, accepted: boolean) => void,
): void {
  channel.removeAllListeners("ack").removeAllListeners("nack");
  channel.on("ack", ({ deliveryTag, multiple }) => settled(deliveryTag, multiple, true));
  channel.on("nack", ({ deliveryTag, multiple }) => settled(deliveryTag, multiple, false));
}

export function onReturn(
  channel: Channel,
  returned: (message: { routingKey: string; properties: Uint8Array; body: Uint8Array }) => void,
): void {
  channel.on("return", ({ fields: { routingKey }, properties, content }) => {
    returned({ routingKey, properties: properties as unknown as Uint8Array, body: content });
  });
}

/** Collects one channel's publishes and acks, and writes them to the socket once a tick. */
export class Outbox {
  readonly #connection: Internals;
  readonly #channel: number;
  readonly #writer = new Writer();
  readonly #beforeFlush?: () => void;
  #state: "idle" | "due" | "closed" = "idle";

  /** `beforeFlush` may add what it has held back for this tick. */
  constructor(channel: Channel, beforeFlush?: () => void) {
    this.#connection = internals(channel);
    this.#channel = (channel as unknown as { ch: number }).ch;
    this.#beforeFlush = beforeFlush;
    // A frame for a closed channel would end the connection, or reach the number's next owner.
    channel.once("close", () => this.#state = "closed");
  }

  /** The names must be at most 255 bytes, and the properties must fit in `propertyRoom`. */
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
    this.#beforeFlush?.();
    this.#state = "idle";
    if (this.#writer.length === 0) return;
    const bytes = this.#writer.take();
    this.#connection.stream.write(bytes, () => recycle(bytes));
  }

  #settle(method: number, tag: number, flags: number): void {
    const frame = this.#begin(FRAME.method);
    this.#writer.u16(BASIC.class).u16(method).u32(tag / 2 ** 32).u32(tag).u8(flags);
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
