// How an HTTP request travels from the gateway to its function.

import type { Headers, HttpRequest } from "../api/message.ts";
import { HEADER } from "./header_names.ts";
import type { Content } from "./message.ts";
import { scalarIn, splitTable } from "./table.ts";

const CREDENTIAL = /auth|cookie|token|key|secret|session|password|signature|hmac|credential|jwt/;

/** These describe one connection or the body's framing, or are the broker's or Warren's. */
const RESERVED =
  /^(connection|keep-alive|proxy-.*|transfer-encoding|upgrade|te|trailer|content-(length|type)|x-delivery-count|warren-.*)$/i;

/** Whether a reply's header may become one of an HTTP response. */
export function isForwardable(name: string): boolean {
  return !RESERVED.test(name);
}

/** The HTTP headers have an AMQP header to themselves, so that it can be left out of a copy. */
export function toAmqpHeaders({ headers, ...rest }: HttpRequest): Headers {
  return { [HEADER.http]: JSON.stringify(rest), [HEADER.httpHeaders]: JSON.stringify(headers) };
}

export function httpOf({ properties }: Content): HttpRequest | undefined {
  const fields = splitTable(properties.headers);
  const request = scalarIn(fields, HEADER.http);
  const headers = scalarIn(fields, HEADER.httpHeaders) ?? "{}";
  try {
    return request
      ? { ...JSON.parse(String(request)), headers: JSON.parse(String(headers)) }
      : undefined;
  } catch {
    // The gateway writes valid JSON, so this message did not come through it.
    return undefined;
  }
}

/** Whether an HTTP header may hold a credential, judging by its name in lower case. */
export function looksLikeCredential(name: string): boolean {
  return CREDENTIAL.test(name) && name !== "idempotency-key";
}

/** A message's headers for display. All HTTP headers are hidden, since any may be a credential. */
export function withHttpHeadersHidden(headers: Headers): Headers {
  return HEADER.httpHeaders in headers ? { ...headers, [HEADER.httpHeaders]: "(hidden)" } : headers;
}
