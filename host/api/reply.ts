import type { Headers } from "./message.ts";

export interface ReplyOptions {
  /** The HTTP status, from 200 to 599. An AMQP caller finds it in the header `warren-status`. */
  status?: number;
  headers?: Headers;
  contentType?: string;
}

// A registered symbol, so that two copies of the package agree.
const MARK = Symbol.for("warren.reply");

export interface Reply<Value = unknown> {
  readonly [MARK]: true;
  readonly value: Value;
  readonly options: ReplyOptions;
}

/** Return this from a function to set the reply's status, headers or content type. */
export function reply<Value>(value: Value, options: ReplyOptions = {}): Reply<Value> {
  return { [MARK]: true, value, options };
}

export function isReply(result: unknown): result is Reply {
  return typeof result === "object" && result !== null && MARK in result;
}
