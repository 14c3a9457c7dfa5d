import type { Message, Target, Text } from "../api/message.ts";
import { exact, readable } from "./bytes.ts";
import { HEADER } from "./header_names.ts";
import type { Properties } from "./properties.ts";
import { decodeTable } from "./table.ts";

/** What a message is made of, wherever it goes. */
export interface Content {
  properties: Properties;
  body: Uint8Array;
}

/** A message that arrived. */
export interface Received extends Content {
  exchange: Text;
  routingKey: Text;
  redelivered: boolean;
}

/** A message to be sent, after `delay` milliseconds. */
export interface Publication extends Content {
  target: Target;
  delay: number;
}

/** A request expects a reply. Anything else is an event. `reply` is that of the function's config. */
export function isRequest({ properties }: Content, reply: boolean = true): boolean {
  return reply && properties.replyTo !== undefined && properties.replyTo.length > 0;
}

/** Where a message was published. */
export function routeOf(message: Received): { exchange: string; routingKey: string } {
  return { exchange: readable(message.exchange), routingKey: readable(message.routingKey) };
}

/** Where a message for `target` is published. */
export function routeTo(target: Target): { exchange: string; routingKey: string } {
  if (typeof target === "string") return { exchange: "", routingKey: target };
  return { exchange: target.exchange, routingKey: target.routingKey ?? "" };
}

export function toMessage(message: Received): Message {
  const { properties, body, redelivered } = message;
  const { headers, correlationId, messageId, timestamp, deliveryMode, priority, ...texts } =
    properties;
  // The HTTP headers can hold credentials, and `ctx.message.headers` is often passed on whole.
  const { [HEADER.httpHeaders]: _, [HEADER.stream]: __, ...shown } = decodeTable(headers);
  const small = timestamp !== undefined && timestamp <= Number.MAX_SAFE_INTEGER;
  return {
    ...routeOf(message),
    redelivered,
    ...Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, readable(text)])),
    headers: shown,
    // `body` is a view of a buffer that holds other messages too.
    body: new Uint8Array(body),
    correlationId: correlationId && exact(correlationId),
    messageId: messageId && exact(messageId),
    deliveryMode,
    priority,
    timestamp: small ? Number(timestamp) : timestamp,
  };
}

export function describeTarget(target: Target): string {
  return typeof target === "string"
    ? `queue ${JSON.stringify(target)}`
    : `exchange ${JSON.stringify(target.exchange)}`;
}
