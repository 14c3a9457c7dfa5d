// A stream as one reply, for a caller or a function that cannot take it value by value.

import { Refusal } from "../../api/errors.ts";
import { reply, type ReplyOptions } from "../../api/reply.ts";
import { tooLarge } from "../../message/body/limits.ts";
import { parseJson, stringifyJson } from "../../message/body/mod.ts";
import { NO_BYTES, readable, Writer } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content } from "../../message/message.ts";
import { toReply, withAddedHeaders } from "../../message/outgoing.ts";
import { encodeValue, VALUE_TYPES } from "../../message/stream.ts";
import { type Call, isStored } from "./call.ts";

/** A JSON array of the values, or their bytes one after another if all are bytes. */
export async function collect(
  { config, context, limits: { maxBody } }: Call,
  values: AsyncIterable<unknown>,
  options: ReplyOptions,
): Promise<Content> {
  let all = context.isRequest() || isStored(config) ? new Collection(maxBody) : undefined;
  for await (const value of values) {
    try {
      all?.add(value);
    } catch (error) {
      // Nobody waits for an event's result, so the function goes on without one.
      if (context.isRequest() || !(error instanceof Refusal)) throw error;
      all = undefined;
    }
  }
  if (!all) return { properties: {}, body: NO_BYTES };
  const body = all.finish();
  if (context.envelope) {
    const value = all.isBytes ? body : parseJson(readable(body));
    return toReply(context.envelope.wrapReply(reply(value, options)), true, maxBody);
  }
  if (all.isBytes) return toReply(reply(body, options), true, maxBody);
  const array = toReply(
    reply(body, { ...options, contentType: "application/json" }),
    true,
    maxBody,
  );
  const marks = { [HEADER.stream]: "collected", [HEADER.streamType]: options.contentType };
  return withAddedHeaders(array, marks);
}

/** Each value is encoded as it comes, since a generator may change it and yield it again. */
class Collection {
  isBytes?: boolean;
  readonly #body = new Writer();
  readonly #maxBody: number;

  constructor(maxBody: number) {
    this.#maxBody = maxBody;
  }

  add(value: unknown): void {
    const { body, properties: { contentType } } = encodeValue(value, this.#maxBody);
    const isBytes = contentType === VALUE_TYPES.bytes;
    if (isBytes !== (this.isBytes ?? isBytes)) {
      const text = "A stream of both bytes and other values cannot be collected into one reply";
      throw new Refusal("bad_output", text);
    }
    if (!isBytes) this.#body.bytes(this.isBytes === undefined ? "[" : ",");
    this.isBytes = isBytes;
    this.#body.bytes(typeof value === "string" ? stringifyJson(value) : body);
    if (this.#body.length > this.#maxBody) throw tooLarge("The collected stream", this.#maxBody);
  }

  finish(): Uint8Array {
    if (!this.isBytes) this.#body.bytes(this.isBytes === undefined ? "[]" : "]");
    return this.#body.take();
  }
}
