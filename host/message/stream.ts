// A stream's values as messages, whether they travel one by one or collected into one reply.

import { encodeBody, parseJson } from "./body/mod.ts";
import { readable } from "./bytes.ts";
import { HEADER } from "./header_names.ts";
import type { Content } from "./message.ts";
import { scalarIn, splitTable } from "./table.ts";

/**
 * What a reply stands for, if not for one value. After "values" come the values of an async
 * iterable, and after "body" the pieces of a `Response`'s body. "collected" has them as a JSON array.
 */
export type StreamKind = "values" | "body" | "collected";

export const VALUE_TYPES = { text: "text/plain", bytes: "application/octet-stream" } as const;

/** The reader's side of a stream. */
export interface Stream {
  /** The reply's status, headers and content type. */
  head: Content;
  /**
   * The next value, or an error reply, which is the last. Undefined at the end. Rejects with a
   * `CallError` if the stream is cut.
   */
  next(): Promise<Content | undefined>;
  /** Stops the function, unless it has ended. A `next` that waits rejects with `reason`. */
  close(reason?: unknown): void;
}

/**
 * Whether a request's caller can read a stream. The header names the request, so it means nothing
 * on another one to which a function has copied it.
 */
export function acceptsStream({ properties: { headers, correlationId } }: Content): boolean {
  const id = scalarIn(splitTable(headers), HEADER.stream);
  return id !== undefined && id === readable(correlationId);
}

export function streamKindOf({ properties }: Content): StreamKind | undefined {
  const kind = scalarIn(splitTable(properties.headers), HEADER.stream);
  return kind === "values" || kind === "body" || kind === "collected" ? kind : undefined;
}

/** A string is text, bytes are bytes, and all else is JSON. Throws a `Refusal`. */
export function encodeValue(value: unknown, maxBody: number): Content {
  const options = { json: typeof value !== "string", maxBody };
  const { body, contentType } = encodeBody(value ?? null, options);
  return { body, properties: { contentType } };
}

/** One whole reply as a stream: of the values that it has collected, or else of itself. */
export function streamOf(reply: Content): Stream {
  const values = valuesIn(reply);
  return {
    head: reply,
    next: () => Promise.resolve().then(() => values.next().value),
    close: () => values.return(undefined),
  };
}

function* valuesIn(reply: Content): Generator<Content, undefined> {
  if (streamKindOf(reply) === "collected") {
    for (const value of [parseJson(readable(reply.body))].flat()) {
      yield encodeValue(value, Infinity);
    }
  } else if (reply.body.length > 0 || reply.properties.contentType) yield reply;
}
