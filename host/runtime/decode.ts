import { Refusal } from "../api/errors.ts";
import type { Limits } from "../ipc/load.ts";
import { decodeBody } from "../message/body/mod.ts";
import { readable } from "../message/bytes.ts";
import type { Envelope } from "../message/envelopes/envelope.ts";
import type { Content } from "../message/message.ts";

/** The value of an input's body. `decode` is its envelope's way to read it, if that has one. */
export function decodeMessage(
  message: Content,
  limits: Limits,
  decode?: Envelope["decode"],
): unknown {
  try {
    if (decode) return decode(message, limits.maxBody);
    const contentType = readable(message.properties.contentType);
    const contentEncoding = readable(message.properties.contentEncoding);
    return decodeBody(message.body, { contentType, contentEncoding }, limits);
  } catch (error) {
    // The code alone does not say which body was too large.
    throw error instanceof Refusal ? Object.assign(error, { source: "input" }) : error;
  }
}
