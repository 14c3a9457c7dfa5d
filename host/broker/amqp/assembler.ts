// Assembles deliveries and returned messages from their frames, and passes them and publisher
// confirms to their channel's listener. amqplib would decode properties with loss: it rounds 64-bit
// integers, forgets each number's type and replaces bytes that are not UTF-8.

import { NO_BYTES, Reader } from "../../message/bytes.ts";
import type { Received } from "../../message/message.ts";
import { readProperties } from "../../message/properties.ts";
import type { Sent } from "../publish/returns.ts";
import { BASIC, bodySize, FRAME, type Frame, FRAME_HEAD, HEADER_PREFIX } from "./framing.ts";

export interface Listener {
  delivered?(message: Received, tag: number): void;
  returned?(message: Sent): void;
  confirmed?(tag: number, multiple: boolean, accepted: boolean): void;
}

const PROPERTIES_AT = FRAME_HEAD + HEADER_PREFIX;

/** A message's method and header frames, kept until its body has arrived. */
interface Head {
  /** The delivery tag. A basic.return has none. */
  tag?: number;
  redelivered: boolean;
  exchange: Uint8Array;
  routingKey: Uint8Array;
  /** The whole frame. */
  header: Uint8Array;
}

/** One for each connection. A message on a channel that has no listener is dropped. */
export class MessageAssembler {
  readonly #listenerOf: (channel: number) => Listener | undefined;
  /** A channel's entry is emptied and not deleted, which would make the map build a new table. */
  readonly #heads = new Map<number, Head | undefined>();

  constructor(listenerOf: (channel: number) => Listener | undefined) {
    this.#listenerOf = listenerOf;
  }

  /** False if the frame is not part of a message or a confirm, and so is amqplib's to handle. */
  take({ type, channel, bytes }: Frame): boolean {
    if (type === FRAME.method) return this.#takeMethod(channel, new Reader(bytes, FRAME_HEAD));
    if (type !== FRAME.header && type !== FRAME.body) return false;
    const head = this.#heads.get(channel);
    if (!head) throw new Error("A message came without its method frame");
    if (type === FRAME.body) this.#arrive(channel, head, bytes);
    else {
      head.header = bytes;
      if (bodySize(bytes) === 0) this.#arrive(channel, head, NO_BYTES);
    }
    return true;
  }

  #takeMethod(channel: number, reader: Reader): boolean {
    const method = reader.u16() === BASIC.class && reader.u16();
    if (method === BASIC.ack || method === BASIC.nack) {
      const tag = reader.u64();
      const multiple = (reader.u8() & 1) === 1;
      this.#listenerOf(channel)?.confirmed?.(tag, multiple, method === BASIC.ack);
    } else if (method === BASIC.deliver) {
      // Skip the consumer tag: one listener takes all of a channel's deliveries.
      reader.skip(reader.u8());
      this.#heads.set(channel, readHead(reader, reader.u64(), (reader.u8() & 1) === 1));
    } else if (method === BASIC.return) {
      // Skip the reply code and text.
      reader.u16();
      reader.short();
      this.#heads.set(channel, readHead(reader, undefined, false));
    } else return false;
    return true;
  }

  #arrive(channel: number, head: Head, body: Uint8Array): void {
    const { tag, redelivered, exchange, routingKey, header } = head;
    const listener = this.#listenerOf(channel);
    this.#heads.set(channel, undefined);
    if (tag === undefined) {
      return listener?.returned?.({
        routingKey,
        properties: header.subarray(PROPERTIES_AT, -1),
        body,
      });
    }
    const properties = readProperties(new Reader(header, PROPERTIES_AT, header.length - 1));
    listener?.delivered?.({ exchange, routingKey, redelivered, properties, body }, tag);
  }
}

function readHead(reader: Reader, tag: number | undefined, redelivered: boolean): Head {
  const exchange = reader.short();
  const routingKey = reader.short();
  return { tag, redelivered, exchange, routingKey, header: NO_BYTES };
}
