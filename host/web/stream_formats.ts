// How a stream's values, and the error that may end it, are written in an HTTP body.

import { Buffer } from "node:buffer";
import type { CallError } from "../api/call_error.ts";
import { readable, utf8 } from "../message/bytes.ts";
import type { Content } from "../message/message.ts";
import { VALUE_TYPES } from "../message/stream.ts";
import { accepts } from "./negotiation.ts";
import { errorBody } from "./responses.ts";

export interface StreamFormat {
  contentType: string;
  value(value: Content, isFirst: boolean): Uint8Array;
  /** The body of a stream that has no values. */
  empty?: Uint8Array;
  error?(error: CallError): Uint8Array;
  /** The error is plain to every reader, so the response can end as usual after it. */
  endsCleanly?: boolean;
}

/**
 * The id of a stream's events. An `EventSource` sends it back when it reconnects, which it does
 * after any end, and the gateway then tells it to stop instead of running the function again.
 */
export const EVENT_ID = "warren";

export const EVENTS: StreamFormat = {
  contentType: "text/event-stream",
  value: (value, isFirst) => utf8(`${isFirst ? `id: ${EVENT_ID}\n` : ""}${dataOf(textOf(value))}`),
  empty: utf8(`id: ${EVENT_ID}\n\n`),
  error: (error) => utf8(`event: error\n${dataOf(JSON.stringify(errorBody(error)))}`),
  endsCleanly: true,
};

const JSON_LINES: StreamFormat = {
  contentType: "application/x-ndjson",
  value: (value) => isJson(value) ? line(value) : utf8(`${JSON.stringify(textOf(value))}\n`),
  error: (error) => utf8(`${JSON.stringify(errorBody(error))}\n`),
};

export function verbatim(contentType: string): StreamFormat {
  return { contentType, value: (value) => isJson(value) ? line(value) : value.body };
}

/** `chosen` is the content type that the function gave its stream, and `first` is its first value. */
export function formatFor(accept: string, chosen?: string, first?: Content): StreamFormat {
  const asks = ({ contentType }: StreamFormat): boolean =>
    accepts(accept, contentType) || accepts(chosen ?? "", contentType);
  const asked = [EVENTS, JSON_LINES].find(asks);
  if (asked) return asked;
  if (!first || isJson(first)) return { ...JSON_LINES, ...chosen && { contentType: chosen } };
  return verbatim(chosen ?? readable(first.properties.contentType)!);
}

/** Each line of `text` is a field of its own, so nothing in it can start another field or event. */
function dataOf(text: string): string {
  return `data: ${text.replace(/\r\n?|\n/g, "\ndata: ")}\n\n`;
}

function textOf({ properties, body }: Content): string {
  const isBytes = readable(properties.contentType) === VALUE_TYPES.bytes;
  return isBytes ? Buffer.from(body).toString("base64") : readable(body);
}

function isJson({ properties }: Content): boolean {
  return readable(properties.contentType) === "application/json";
}

function line({ body }: Content): Uint8Array {
  return Buffer.concat([body, utf8("\n")]);
}
