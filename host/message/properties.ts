// A message's properties, to and from the bytes of an AMQP content header, with nothing lost.

import type { Text } from "../api/message.ts";
import { Reader, Writer } from "./bytes.ts";

export interface Properties {
  contentType?: Text;
  contentEncoding?: Text;
  /** A field table: see table.ts. */
  headers?: Uint8Array;
  deliveryMode?: number;
  priority?: number;
  correlationId?: Text;
  replyTo?: Text;
  expiration?: Text;
  messageId?: Text;
  timestamp?: bigint;
  type?: Text;
  userId?: Text;
  appId?: Text;
  clusterId?: Text;
}

/** The `deliveryMode` of a message that the broker writes to disk. */
export const PERSISTENT = 2;

// Both directions are spelled out, since a loop over the names shows in a profile. The order
// is the wire's, and each property has one bit of the flags, from the highest down.

export function decodeProperties(bytes: Uint8Array): Properties {
  return readProperties(new Reader(bytes));
}

/** Strings come back as views of their bytes. Most are only passed on, so none is decoded here. */
export function readProperties(reader: Reader): Properties {
  const flags = reader.u16();
  const found: Properties = {};
  if (flags & 0x8000) found.contentType = reader.short();
  if (flags & 0x4000) found.contentEncoding = reader.short();
  if (flags & 0x2000) found.headers = reader.long();
  if (flags & 0x1000) found.deliveryMode = reader.u8();
  if (flags & 0x0800) found.priority = reader.u8();
  if (flags & 0x0400) found.correlationId = reader.short();
  if (flags & 0x0200) found.replyTo = reader.short();
  if (flags & 0x0100) found.expiration = reader.short();
  if (flags & 0x0080) found.messageId = reader.short();
  if (flags & 0x0040) found.timestamp = reader.view(8).getBigUint64(0);
  if (flags & 0x0020) found.type = reader.short();
  if (flags & 0x0010) found.userId = reader.short();
  if (flags & 0x0008) found.appId = reader.short();
  if (flags & 0x0004) found.clusterId = reader.short();
  return found;
}

const scratch = new Writer();

export function encodeProperties(given: Properties): Uint8Array {
  writeProperties(scratch.reset(), given);
  return scratch.take();
}

/** Throws, having written a part of them, if one is too long. */
export function writeProperties(writer: Writer, given: Properties): void {
  const flags = flagsOf(given);
  writer.u16(flags);
  if (flags & 0x8000) writer.short(given.contentType!, "contentType");
  if (flags & 0x4000) writer.short(given.contentEncoding!, "contentEncoding");
  if (flags & 0x2000) writer.long(given.headers!);
  if (flags & 0x1000) writer.u8(given.deliveryMode!);
  if (flags & 0x0800) writer.u8(given.priority!);
  if (flags & 0x0400) writer.short(given.correlationId!, "correlationId");
  if (flags & 0x0200) writer.short(given.replyTo!, "replyTo");
  if (flags & 0x0100) writer.short(given.expiration!, "expiration");
  if (flags & 0x0080) writer.short(given.messageId!, "messageId");
  if (flags & 0x0040) writer.view(8).setBigUint64(0, given.timestamp!);
  if (flags & 0x0020) writer.short(given.type!, "type");
  if (flags & 0x0010) writer.short(given.userId!, "userId");
  if (flags & 0x0008) writer.short(given.appId!, "appId");
  if (flags & 0x0004) writer.short(given.clusterId!, "clusterId");
}

function flagsOf(given: Properties): number {
  let flags = 0;
  if (given.contentType !== undefined) flags |= 0x8000;
  if (given.contentEncoding !== undefined) flags |= 0x4000;
  if (given.headers !== undefined) flags |= 0x2000;
  if (given.deliveryMode !== undefined) flags |= 0x1000;
  if (given.priority !== undefined) flags |= 0x0800;
  if (given.correlationId !== undefined) flags |= 0x0400;
  if (given.replyTo !== undefined) flags |= 0x0200;
  if (given.expiration !== undefined) flags |= 0x0100;
  if (given.messageId !== undefined) flags |= 0x0080;
  if (given.timestamp !== undefined) flags |= 0x0040;
  if (given.type !== undefined) flags |= 0x0020;
  if (given.userId !== undefined) flags |= 0x0010;
  if (given.appId !== undefined) flags |= 0x0008;
  if (given.clusterId !== undefined) flags |= 0x0004;
  return flags;
}
