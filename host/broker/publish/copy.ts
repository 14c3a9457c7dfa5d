// Every retry, dead letter and replay is built by `copyOf`, and read by `asFirstPublished`, which
// undoes it. Headers pass through as bytes, so each keeps its wire type.

import type { Headers, Text } from "../../api/message.ts";
import { exact, isShort, readable } from "../../message/bytes.ts";
import { HEADER, SET_ASIDE } from "../../message/header_names.ts";
import type { Content, Received } from "../../message/message.ts";
import { encodeProperties, PERSISTENT } from "../../message/properties.ts";
import {
  countIn,
  type Field,
  fieldsOf,
  joinTable,
  scalarIn,
  splitTable,
} from "../../message/table.ts";

/** A message's retry state. `progressHeaders` carries it to a copy. */
export interface Progress {
  /** The attempt that is about to be made, from 1. */
  attempt: number;
  /** When its first attempt failed, in milliseconds since 1970. Only kept for `retry.for`. */
  failingSince?: number;
  /** The trace of its earlier attempts. */
  traceId?: string;
  /** It was a dead letter, and has had no attempt since it was sent to its queue again. */
  replayed?: boolean;
}

/** A message as it was first published, and what has become of it since. */
export interface Original extends Progress {
  message: Received;
  /** `message`'s headers. */
  fields: Field[];
}

/** Who makes or reads a copy. */
export interface Copier {
  /** The broker lets a connection use only this as a `userId`. */
  login?: string;
  publisher: { maxPropertyBytes: number };
}

/** A quorum queue adds these to a delivery. They describe that copy alone. */
function isCounter(field: Field): boolean {
  return field.isNamed("x-delivery-count") || field.isNamed("x-acquired-count");
}

/** The headers that Warren adds to a copy, and removes when it reads one. */
const COPY_HEADERS = new Set<Text>([
  HEADER.queue,
  HEADER.exchange,
  HEADER.routingKey,
  HEADER.nextAttempt,
  HEADER.failingSince,
  HEADER.traceId,
  HEADER.redelivered,
  HEADER.position,
  HEADER.expiration,
  HEADER.userId,
  HEADER.deliveryMode,
  HEADER.error,
  HEADER.errorMessage,
  HEADER.errorId,
  HEADER.attempts,
  HEADER.function,
  HEADER.host,
  HEADER.failedAt,
  HEADER.reader,
]);

/**
 * Headers that the broker acts on. CC would route the copy to more queues, and a death record can
 * get it dropped as a dead-letter cycle.
 */
const BROKER_HEADERS = /^(B?CC$|x-death$|x-(first|last)-death-)/;

export function isLogin(userId: Text | undefined, login: string | undefined): boolean {
  return userId !== undefined && exact(userId) === login;
}

export function asFirstPublished(arrived: Received, queue: string, { login }: Copier): Original {
  const all = splitTable(arrived.properties.headers);
  let fields = all.some(isCounter) ? all.filter((field) => !isCounter(field)) : all;
  // A copy that was made for another queue is left as it is: a function may consume dead letters.
  if (scalarIn(all, HEADER.queue) !== queue) {
    const message = fields.length === all.length ? arrived : withHeaders(arrived, fields);
    return { message, fields, attempt: 1 };
  }

  const header = (name: string): string | undefined => {
    const value = scalarIn(all, name);
    return typeof value === "string" ? value : undefined;
  };
  fields = fields.filter(({ name }) =>
    !COPY_HEADERS.has(name) && !BROKER_HEADERS.test(readable(name))
  )
    .map((field) =>
      isSetAside(field.name) ? field.renamed(field.name.slice(SET_ASIDE.length)) : field
    );
  const { properties } = arrived;
  const deliveryMode = countIn(all, HEADER.deliveryMode) ?? properties.deliveryMode;
  // Anyone can write a header, so it stands in for userId only on a copy that this login made. On
  // another login's copy, neither name can be shown as the publisher's.
  const vouched = isLogin(properties.userId, login);
  const restored = {
    ...arrived,
    exchange: header(HEADER.exchange) ?? arrived.exchange,
    routingKey: header(HEADER.routingKey) ?? arrived.routingKey,
    redelivered: arrived.redelivered || scalarIn(all, HEADER.redelivered) === true,
    properties: {
      ...properties,
      expiration: /^\d{1,20}$/.exec(header(HEADER.expiration) ?? "")?.[0],
      userId: vouched ? short(header(HEADER.userId)) : undefined,
      deliveryMode: deliveryMode ? deliveryMode & 0xff : undefined,
    },
  };
  return {
    message: withHeaders(restored, fields),
    fields,
    attempt: countIn(all, HEADER.nextAttempt) || 1,
    // A copy that has been through an attempt, or has waited for one, says which is next.
    replayed: countIn(all, HEADER.nextAttempt) === undefined,
    failingSince: countIn(all, HEADER.failingSince) || undefined,
    traceId: /^(?!0+$)[\da-f]{32}$/.exec(header(HEADER.traceId) ?? "")?.[0],
  };
}

export function progressHeaders({ attempt, failingSince, traceId, replayed }: Progress): Headers {
  return {
    [HEADER.nextAttempt]: replayed ? undefined : attempt,
    [HEADER.failingSince]: failingSince,
    [HEADER.traceId]: traceId,
  };
}

/**
 * A persistent copy that is safe to publish, with `extraHeaders` added. `queue` is the function's.
 * An original header that clashes with Warren's or the broker's is renamed with the `SET_ASIDE`
 * prefix. If the properties exceed a frame, Warren's headers are dropped from the last, and then
 * the original's from the largest.
 */
export function copyOf(
  { message, fields }: Pick<Original, "message" | "fields">,
  queue: string,
  extraHeaders: Headers,
  { login, publisher }: Copier,
): Content {
  const { expiration, userId, deliveryMode = 0, ...others } = message.properties;
  const mustSetAside = (name: Text): name is string =>
    typeof name === "string" &&
    (COPY_HEADERS.has(name) || BROKER_HEADERS.test(name) || isSetAside(name));
  const kept = fields.filter(({ name }) => !mustSetAside(name));
  const added = [
    ...fieldsOf({
      [HEADER.queue]: queue,
      ...extraHeaders,
      [HEADER.exchange]: readable(message.exchange),
      [HEADER.routingKey]: readable(message.routingKey),
      [HEADER.expiration]: readable(expiration),
      [HEADER.userId]: readable(userId),
      [HEADER.deliveryMode]: deliveryMode === PERSISTENT ? undefined : deliveryMode,
    }),
    ...fields.filter(({ name }) => mustSetAside(name) && short(SET_ASIDE + name))
      .map((field) => field.renamed(SET_ASIDE + field.name)),
  ];
  while (true) {
    const properties = {
      ...others,
      deliveryMode: PERSISTENT,
      // Without the header that names its publisher, it would pass for this login's own message.
      userId: added.some(({ name }) => name === HEADER.userId) ? login : undefined,
      headers: joinTable([...kept, ...added]),
    };
    const fits = encodeProperties(properties).length <= publisher.maxPropertyBytes;
    if (fits || !(added.pop() ?? removeLargest(kept))) return { properties, body: message.body };
  }
}

function removeLargest(fields: Field[]): Field | undefined {
  const largest = fields.toSorted((a, b) => b.value.length - a.value.length)[0];
  return fields.splice(fields.indexOf(largest), 1)[0];
}

function isSetAside(name: Text): name is string {
  return typeof name === "string" && name.startsWith(SET_ASIDE);
}

/** `text`, if it fits in a short string. */
function short(text: string | undefined): string | undefined {
  return text !== undefined && isShort(text) ? text : undefined;
}

function withHeaders(message: Received, fields: Field[]): Received {
  const headers = fields.length > 0 ? joinTable(fields) : undefined;
  return { ...message, properties: { ...message.properties, headers } };
}
