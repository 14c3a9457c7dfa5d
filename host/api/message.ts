// Messages as a function sees them, and the options for sending them.

import type { Duration } from "./units.ts";

/** A queue's name, a function's name, or a place on an exchange. */
export type Target = string | { exchange: string; routingKey?: string };

/** `ctx.message`: the message as it was first published. */
export interface Message {
  exchange: string;
  routingKey: string;
  /** The broker has delivered this copy before, so the function may already have run. */
  redelivered: boolean;
  /** A 64-bit integer is a `bigint`. A string that is not UTF-8 is a `Uint8Array`. */
  headers: Headers;
  body: Uint8Array;
  contentType?: string;
  contentEncoding?: string;
  deliveryMode?: number;
  priority?: number;
  /** Bytes if it is not UTF-8. */
  correlationId?: Text;
  replyTo?: string;
  expiration?: string;
  /** Bytes if it is not UTF-8. */
  messageId?: Text;
  /** As the publisher wrote it, which by convention is seconds since 1970. */
  timestamp?: number | bigint;
  type?: string;
  userId?: string;
  appId?: string;
  clusterId?: string;
}

/** A string on the wire, which need not be UTF-8. As bytes, it can go back unchanged. */
export type Text = string | Uint8Array;

export type HeaderValue =
  | string
  | number
  | bigint
  | boolean
  | null
  | Date
  | Uint8Array
  | HeaderValue[]
  | Headers;

export interface Headers {
  [name: string]: HeaderValue | undefined;
}

/** `ctx.http`. */
export interface HttpRequest {
  method: string;
  path: string;
  /** The route of `config.http` that matched, such as "GET /orders/:id". */
  route?: string;
  /** The values of the route's `:name` parts, and under "*" the rest of the path. */
  params: Record<string, string>;
  /** A name that is given more than once has a list. */
  query: Record<string, string | string[]>;
  /** With lower-case names. In a replayed dead letter, only an asynchronous request has them. */
  headers: Record<string, string>;
}

/** How to read a body, whatever its content type says. */
export type BodyMode = "json" | "text" | "bytes" | "form";

export interface MessageOptions {
  headers?: Headers;
  contentType?: string;
  /** A new UUID unless set. */
  messageId?: Text;
  /** 0 to 255, on a queue with priorities. */
  priority?: number;
  /** Whether the broker writes it to disk. Events are persistent unless this is false. */
  persistent?: boolean;
  type?: string;
  appId?: string;
  timestamp?: Date;
}

export interface PublishOptions extends MessageOptions {
  /** How long the message waits in the broker before it is delivered. */
  delay?: Duration;
  /** How long it may stay in its queue before the broker drops it. */
  expiration?: Duration;
  correlationId?: Text;
  replyTo?: string;
}

export interface CallOptions extends MessageOptions {
  /** How long to wait for the reply, or for a stream's first value. */
  timeout?: Duration;
  /** How to read the reply, whatever its label says. */
  body?: Exclude<BodyMode, "form">;
}
