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

/** Strings come back as views of `bytes`. Most are only passed on, so none is decoded here. */
export function decodeProperties(bytes: Uint8Array): Properties {
  const reader = new Reader(bytes);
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
  scratch.reset().u16(0);
  let flags = 0;
  const has = <Value>(value: Value | undefined, flag: number): value is Value => {
    if (value !== undefined) flags |= flag;
    return value !== undefined;
  };
  if (has(given.contentType, 0x8000)) scratch.short(given.contentType, "contentType");
  if (has(given.contentEncoding, 0x4000)) scratch.short(given.contentEncoding, "contentEncoding");
  if (has(given.headers, 0x2000)) scratch.long(given.headers);
  if (has(given.deliveryMode, 0x1000)) scratch.u8(given.deliveryMode);
  if (has(given.priority, 0x0800)) scratch.u8(given.priority);
  if (has(given.correlationId, 0x0400)) scratch.short(given.correlationId, "correlationId");
  if (has(given.replyTo, 0x0200)) scratch.short(given.replyTo, "replyTo");
  if (has(given.expiration, 0x0100)) scratch.short(given.expiration, "expiration");
  if (has(given.messageId, 0x0080)) scratch.short(given.messageId, "messageId");
  if (has(given.timestamp, 0x0040)) scratch.view(8).setBigUint64(0, given.timestamp);
  if (has(given.type, 0x0020)) scratch.short(given.type, "type");
  if (has(given.userId, 0x0010)) scratch.short(given.userId, "userId");
  if (has(given.appId, 0x0008)) scratch.short(given.appId, "appId");
  if (has(given.clusterId, 0x0004)) scratch.short(given.clusterId, "clusterId");
  const bytes = scratch.take();
  bytes[0] = flags >> 8;
  bytes[1] = flags;
  return bytes;
}
