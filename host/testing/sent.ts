import type { Headers } from "../api/message.ts";
import { decodeBody } from "../message/body/mod.ts";
import { readable } from "../message/bytes.ts";
import type { Content } from "../message/message.ts";
import { decodeTable } from "../message/table.ts";

/** A message that left a function. */
export interface Sent {
  /** The body, as a receiver would decode it. Bytes, if its content type does not say how. */
  value: unknown;
  body: Uint8Array;
  contentType?: string;
  headers: Headers;
}

/** Takes a callee's input, and returns its result. */
// deno-lint-ignore no-explicit-any
export type StandIn = (input: any) => unknown;

export function sent({ body, properties }: Content): Sent {
  const contentType = readable(properties.contentType);
  const contentEncoding = readable(properties.contentEncoding);
  const shown = { body, contentType, headers: decodeTable(properties.headers) };
  try {
    const value = decodeBody(body, { contentType, contentEncoding }, { maxBody: Infinity });
    return { value, ...shown };
  } catch {
    return { value: body, ...shown };
  }
}
