// The few frames of AMQP 1.0 that it takes to log in, and to attach and detach a receiving link.

import { Buffer } from "node:buffer";

/** The descriptors of the lists that frames consist of. */
export const CODE = {
  /** Stands for a frame with no body. */
  heartbeat: 0,
  open: 0x10,
  begin: 0x11,
  attach: 0x12,
  flow: 0x13,
  detach: 0x16,
  close: 0x18,
  source: 0x28,
  target: 0x29,
  saslMechanisms: 0x40,
  saslInit: 0x41,
  saslOutcome: 0x44,
};

export const SASL_HEADER = Buffer.from("AMQP\x03\x01\x00\x00", "latin1");
export const AMQP_HEADER = Buffer.from("AMQP\x00\x01\x00\x00", "latin1");

export const NULL = Buffer.of(0x40);
export const TRUE = Buffer.of(0x41);

/** A protocol header has this length, and so has a frame's size, offset, type and channel. */
const HEAD = 8;

export const uint = (value: number): Buffer => Buffer.concat([Buffer.of(0x70), u32(value)]);
export const binary = (text: string): Buffer => sized(0xb0, Buffer.from(text));
export const string = (text: string): Buffer => sized(0xb1, Buffer.from(text));
export const symbol = (text: string): Buffer => sized(0xb3, Buffer.from(text));

export function list(code: number, ...fields: Buffer[]): Buffer {
  const items = sized(0xd0, Buffer.concat([u32(fields.length), ...fields]));
  return Buffer.concat([Buffer.of(0x00, 0x53, code), items]);
}

/** With no body, it is a heartbeat. */
export function frame(channel: number, body: Buffer = Buffer.alloc(0)): Buffer {
  const isSasl = body[2] === CODE.saslInit;
  const head = Buffer.of(2, Number(isSasl), channel >> 8, channel);
  return Buffer.concat([u32(HEAD + body.length), head, body]);
}

export interface Performative {
  code: number;
  /** Its fields, not decoded. */
  bytes: Buffer;
}

/** Leaves out protocol headers. */
export async function* performatives(chunks: AsyncIterable<Buffer>): AsyncGenerator<Performative> {
  let unread = Buffer.alloc(0);
  for await (const chunk of chunks) {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= HEAD) {
      const isHeader = unread.toString("latin1", 0, 4) === "AMQP";
      const size = isHeader ? HEAD : Math.max(HEAD, unread.readUInt32BE());
      if (unread.length < size) break;
      const code = size > HEAD ? unread[HEAD + 2] : CODE.heartbeat;
      if (!isHeader) yield { code, bytes: unread.subarray(HEAD + 3, size) };
      unread = unread.subarray(size);
    }
  }
}

/** The condition and description of the error in a frame, as text for a log. */
export function errorIn({ bytes }: Performative): string {
  const [text] = /amqp:.*/s.exec(bytes.toString("latin1")) ?? ["the broker gave no reason"];
  return text.replace(/[\xa1\xb1]\0*./s, " - ").replace(/[^ -~]|@$/g, "");
}

function sized(type: number, bytes: Buffer): Buffer {
  return Buffer.concat([Buffer.of(type), u32(bytes.length), bytes]);
}

function u32(value: number): Buffer {
  return Buffer.of(value >>> 24, value >>> 16, value >>> 8, value);
}
