// A message's properties, to and from the bytes of an AMQP content header, with nothing lost.

import { Reader, type Text, Writer } from "./bytes.ts";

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

/** In wire order. The first is present if the highest bit of the flags is set, and so on down. */
const LAYOUT = [
  ["contentType", "short"],
  ["contentEncoding", "short"],
  ["headers", "table"],
  ["deliveryMode", "octet"],
  ["priority", "octet"],
  ["correlationId", "short"],
  ["replyTo", "short"],
  ["expiration", "short"],
  ["messageId", "short"],
  ["timestamp", "long"],
  ["type", "short"],
  ["userId", "short"],
  ["appId", "short"],
  ["clusterId", "short"],
] as const;

const scratch = new Writer();

export function decodeProperties(bytes: Uint8Array): Properties {
  const reader = new Reader(bytes);
  const flags = reader.u16();
  const properties: Record<string, unknown> = {};
  for (let index = 0; index < LAYOUT.length; index++) {
    if (!(flags & 0x8000 >> index)) continue;
    const [name, kind] = LAYOUT[index];
    if (kind === "short") properties[name] = reader.text(reader.u8());
    else if (kind === "octet") properties[name] = reader.u8();
    else if (kind === "table") properties[name] = reader.bytes(reader.u32());
    else properties[name] = reader.view(8).getBigUint64(0);
  }
  return properties;
}

export function encodeProperties(properties: Properties): Uint8Array {
  scratch.reset().u16(0);
  let flags = 0;
  for (let index = 0; index < LAYOUT.length; index++) {
    const [name, kind] = LAYOUT[index];
    const value = properties[name];
    if (value === undefined) continue;
    flags |= 0x8000 >> index;
    if (kind === "short") scratch.short(value as Text, name);
    else if (kind === "octet") scratch.u8(value as number);
    else if (kind === "table") scratch.long(value as Uint8Array);
    else scratch.view(8).setBigUint64(0, value as bigint);
  }
  const bytes = scratch.take();
  bytes[0] = flags >> 8;
  bytes[1] = flags;
  return bytes;
}
