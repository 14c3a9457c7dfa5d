// How an HTTP request travels from the gateway to its function.

import type { Headers, HttpRequest } from "../api/message.ts";
import { HEADER } from "./header_names.ts";
import type { Content } from "./message.ts";
import { scalarIn, splitTable } from "./table.ts";

const CREDENTIAL = /auth|cookie|token|key|secret|session|password|signature|hmac|credential|jwt/;

/** A shorter value would blot out ordinary words. */
const SHORTEST_SECRET = 6;

/** The HTTP headers have an AMQP header to themselves, so that it can be left out of a copy. */
export function httpMarks({ headers, ...rest }: HttpRequest): Headers {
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
    // Not the gateway's work, so not an HTTP request.
    return undefined;
  }
}

/** By a header's name, in lower case. */
export function looksLikeCredential(name: string): boolean {
  return CREDENTIAL.test(name) && name !== "idempotency-key";
}

/** A message's headers for people to read. No name tells for sure that a value is no credential. */
export function withHttpHeadersHidden(headers: Headers): Headers {
  return HEADER.httpHeaders in headers ? { ...headers, [HEADER.httpHeaders]: "(hidden)" } : headers;
}

/** The values in a request's headers that look like credentials, the longest first. */
export function credentialsIn(message: Content): string[] {
  const values = Object.entries(httpOf(message)?.headers ?? {})
    .filter(([name]) => looksLikeCredential(name))
    .flatMap(([, value]) => formsOf(String(value)));
  return [...new Set(values)].filter(({ length }) => length >= SHORTEST_SECRET)
    .sort((a, b) => b.length - a.length);
}

/** A function may take a value apart: the token after "Bearer", one cookie, or a Basic password. */
function formsOf(value: string): string[] {
  const parts = value.match(/(?<=^\w+ |="?)[^\s;,"]+/g) ?? [];
  const login = /^basic /i.test(value) ? orNothing(() => atob(parts[0] ?? "")) : "";
  const logins = [login, orNothing(() => decodeURIComponent(escape(login)))];
  return [
    ...[value, ...parts].flatMap((form) => [form, orNothing(() => decodeURIComponent(form))]),
    ...logins.flatMap((pair) => [pair, pair.slice(pair.indexOf(":") + 1), pair.replace(/:$/, "")]),
  ];
}

function orNothing(decode: () => string): string {
  try {
    return decode();
  } catch {
    return "";
  }
}

export function withoutCredentials(text: string, credentials: readonly string[]): string {
  const masked = credentials.reduce((rest, one) => rest.replaceAll(one, "***"), text);
  // A long text may have been cut in the middle of one.
  const tail = masked.endsWith("…") && masked.slice(0, -1).split(/[\s"'=:;,]/).at(-1);
  const cut = tail && credentials.some((one) => one.startsWith(tail));
  return cut ? `${masked.slice(0, -tail.length - 1)}***` : masked;
}
