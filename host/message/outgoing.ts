// Turns a value and a user's options into a message. Whatever would make the broker close a
// channel is refused here, where the error can still point at the line that caused it.

import { isStatus, messageOf, Refusal } from "../api/errors.ts";
import type { Headers, MessageOptions, PublishOptions, Target, Text } from "../api/message.ts";
import { isReply } from "../api/reply.ts";
import { requireDuration } from "../api/units.ts";
import { encodeBody } from "./body/encode.ts";
import { isShort, readable, utf8 } from "./bytes.ts";
import { HEADER } from "./header_names.ts";
import type { Content, Publication } from "./message.ts";
import { PERSISTENT, type Properties } from "./properties.ts";
import { decodeTable, encodeTable, isRecord, joinTable, splitTable } from "./table.ts";

/** Half of the broker's default frame, which must also hold what Warren and the broker add. */
const MAX_HEADER_BYTES = 64 * 1024;

const OPTIONS = [
  "headers",
  "contentType",
  "messageId",
  "priority",
  "persistent",
  "type",
  "appId",
  "timestamp",
  "delay",
  "expiration",
  "correlationId",
  "replyTo",
];

/** A function's result as a reply. `json` says whether the caller reads JSON. */
export function toReply(result: unknown, json: boolean, maxBody: number): Content {
  if (!isReply(result)) {
    const { body, contentType } = encodeBody(result, { json, maxBody });
    return { body, properties: { contentType } };
  }
  return asRefusal("reply", () => {
    const { status, headers, contentType, ...others } = result.options;
    refuseUnknown(others, ["status", "headers", "contentType"]);
    const content = toContent(result.value, json, maxBody, { headers, contentType }, {});
    if (status === undefined) return content;
    if (isStatus(status, 200)) return withAddedHeaders(content, { [HEADER.status]: status });
    throw new RangeError(`status must be a whole number from 200 to 599; got ${status}`);
  });
}

export function toPublication(
  target: Target,
  value: unknown,
  options: PublishOptions,
  maxBody: number,
): Publication {
  return asRefusal("publish", () => {
    refuseUnknown(options, OPTIONS);
    checkTarget(target);
    if (isReply(value)) {
      throw new TypeError("reply() is for a result. Pass its options here instead");
    }
    const { expiration, priority, timestamp } = options;
    if (priority !== undefined && priority !== (priority & 0xff)) {
      throw new RangeError(`priority must be a whole number from 0 to 255; got ${priority}`);
    }
    if (timestamp !== undefined && !(timestamp instanceof Date && timestamp.getTime() >= 0)) {
      throw new TypeError(`timestamp must be a Date from 1970 on; got ${timestamp}`);
    }
    const { properties, body } = toContent(value, typeof value !== "string", maxBody, options, {
      deliveryMode: options.persistent === false ? undefined : PERSISTENT,
      priority,
      timestamp: timestamp && BigInt(Math.floor(timestamp.getTime() / 1000)),
      expiration: expiration === undefined
        ? undefined
        : String(requireDuration("expiration", expiration)),
      messageId: text(options, "messageId") ?? crypto.randomUUID(),
      correlationId: text(options, "correlationId"),
      replyTo: text(options, "replyTo"),
      type: text(options, "type"),
      appId: text(options, "appId"),
    });
    return { properties, body, target, delay: requireDuration("delay", options.delay ?? 0) };
  });
}

/** A copy of `message`, in which the `added` headers replace any of the same names. */
export function withAddedHeaders<Message extends Content>(
  message: Message,
  ...added: Headers[]
): Message {
  const isAdded = (name: Text): boolean =>
    typeof name === "string" &&
    added.some((headers) => Object.hasOwn(headers, name) && headers[name] !== undefined);
  const others = splitTable(message.properties.headers).filter(({ name }) => !isAdded(name));
  const table = joinTable(others, ...added);
  const headers = table.length > 0 ? table : message.properties.headers;
  return { ...message, properties: { ...message.properties, headers } };
}

export function checkBodyMode(body: unknown): void {
  if (body === undefined || body === "json" || body === "text" || body === "bytes") return;
  throw new Refusal("bad_output", 'Cannot call: body must be "json", "text" or "bytes"');
}

export function checkTarget(target: unknown): asserts target is Target {
  if (isRecord(target)) refuseUnknown(target, ["exchange", "routingKey"], "a target has no key");
  const names = isRecord(target) ? [target.exchange, target.routingKey ?? ""] : [target || null];
  for (const name of names) {
    if (typeof name !== "string") {
      throw new TypeError("the target must be a queue's name, or { exchange, routingKey }");
    }
    requireShort("a name", name);
  }
}

/** Throws unless the broker would accept these properties. */
export function checkProperties({ headers, expiration, replyTo, userId }: Properties): void {
  if (userId !== undefined) throw new TypeError("userId cannot be set");
  if (expiration !== undefined) requireDuration("expiration", `${readable(expiration)}ms`);
  if (readable(replyTo) === "amq.rabbitmq.reply-to") {
    throw new TypeError("replyTo cannot be amq.rabbitmq.reply-to: use call to wait for a reply");
  }
  if (!headers) return;
  if (headers.length > MAX_HEADER_BYTES) {
    throw new RangeError(`headers must fit in ${MAX_HEADER_BYTES} bytes; got ${headers.length}`);
  }
  const { CC = [], BCC = [] } = decodeTable(headers);
  if (!Array.isArray(CC) || !Array.isArray(BCC)) {
    throw new TypeError("the headers CC and BCC must be lists of routing keys");
  }
}

function toContent(
  value: unknown,
  json: boolean,
  maxBody: number,
  options: MessageOptions,
  properties: Properties,
): Content {
  const label = readable(text(options, "contentType"));
  const { body, contentType } = encodeBody(value, { json, maxBody, contentType: label });
  if (options.headers !== undefined && !isRecord(options.headers)) {
    throw new TypeError("headers must be a plain object");
  }
  properties.contentType = contentType;
  properties.headers = options.headers && encodeTable(options.headers);
  checkProperties(properties);
  return { properties, body };
}

function text(options: PublishOptions, name: keyof PublishOptions): Text | undefined {
  const value = options[name];
  if (value === undefined) return undefined;
  if (typeof value === "string" || value instanceof Uint8Array) return requireShort(name, value);
  throw new TypeError(`${name} must be a string; got ${typeof value}`);
}

function requireShort(what: string, text: Text): Text {
  if (isShort(text)) return text;
  const { length } = typeof text === "string" ? utf8(text) : text;
  throw new RangeError(`${what} must be at most 255 bytes; got ${length}`);
}

export function refuseUnknown(
  options: object,
  known: readonly string[],
  prefix: string = "there is no option",
): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  throw new TypeError(`${prefix} ${JSON.stringify(unknown)}; use ${known.join(", ")}`);
}

/** Runs `build`, and rethrows any error as a `Refusal` that names the action. */
function asRefusal<Value>(action: string, build: () => Value): Value {
  try {
    return build();
  } catch (error) {
    const code = error instanceof Refusal ? error.code : "bad_output";
    throw new Refusal(code, `Cannot ${action}: ${messageOf(error)}`);
  }
}
