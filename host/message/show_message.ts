import { messageOf } from "../api/errors.ts";
import { exact } from "./bytes.ts";
import { withHttpHeadersHidden } from "./http.ts";
import { type Received, toMessage } from "./message.ts";
import { decodeTable, isRecord } from "./table.ts";

/** A message as JSON can hold it, for people to read. */
export interface ShownMessage {
  exchange: string;
  routingKey: string;
  properties: Record<string, unknown>;
  headers: Record<string, unknown>;
  body: string;
  bodyEncoding: "utf-8" | "base64";
}

export function showMessage(received: Received): ShownMessage {
  const bare = { ...received, properties: { ...received.properties, headers: undefined } };
  const { exchange, routingKey, body, redelivered: _, headers: _none, ...properties } = toMessage(
    bare,
  );
  const text = exact(body);
  return {
    exchange,
    routingKey,
    properties: shown(properties) as Record<string, unknown>,
    headers: shownHeaders(received),
    body: typeof text === "string" ? text : text.toBase64(),
    bodyEncoding: typeof text === "string" ? "utf-8" : "base64",
  };
}

function shownHeaders({ properties }: Received): Record<string, unknown> {
  try {
    return shown(withHttpHeadersHidden(decodeTable(properties.headers))) as Record<string, unknown>;
  } catch (error) {
    // Unreadable headers may be the very reason why the message is a dead letter.
    return { "(not shown)": messageOf(error) };
  }
}

function shown(value: unknown): unknown {
  if (value instanceof Uint8Array) return { base64: value.toBase64() };
  if (typeof value === "number" && !Number.isFinite(value)) return String(value);
  if (Array.isArray(value)) return value.map(shown);
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, shown(item)]));
}
