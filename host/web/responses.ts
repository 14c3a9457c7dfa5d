// From a function's reply, or the lack of one, to an HTTP response.

import { Buffer } from "node:buffer";
import { getLogger } from "@logtape/logtape";
import { CallError } from "../api/call_error.ts";
import { readable } from "../message/bytes.ts";
import { HEADER } from "../message/header_names.ts";
import { isForwardable } from "../message/http.ts";
import type { Content } from "../message/message.ts";
import { errorIn, statusIn } from "../message/read_reply.ts";
import { decodeTable } from "../message/table.ts";

const log = getLogger(["warren", "gateway"]);

/** For errors of the gateway's own, and of its call through the broker. */
const OWN_STATUS: Record<string, number | undefined> = {
  bad_input: 400,
  not_found: 404,
  method_not_allowed: 405,
  too_large: 413,
  unavailable: 503,
  unroutable: 503,
  timeout: 504,
};

export function responseTo(reply: Content, functionName: string): Response {
  const error = errorIn(reply);
  if (error) {
    const marks = decodeTable(reply.properties.headers);
    const wait = marks[HEADER.retryAfter];
    if (error.code === "expired" && wait !== undefined) return rateLimited(error, Number(wait));
    return errorResponse(error, error.status ?? statusOf(error.code, marks[HEADER.errorSource]));
  }
  const type = readable(reply.properties.contentType);
  const headers = headersFor(reply, type, functionName);
  const status = statusIn(reply) ?? (reply.body.length === 0 && !type ? 204 : 200);
  if (isBodiless(status)) return new Response(null, { status, headers });
  headers.set("content-length", String(reply.body.length));
  return new Response(reply.body as Uint8Array<ArrayBuffer>, { status, headers });
}

export function isBodiless(status: number): boolean {
  return status === 204 || status === 205 || status === 304;
}

export function headersFor(
  { properties }: Content,
  type: string | undefined,
  functionName: string,
): Headers {
  const headers = new Headers({ vary: "accept" });
  const contentEncoding = readable(properties.contentEncoding);
  const marks = {
    ...decodeTable(properties.headers),
    ...contentEncoding && { "content-encoding": contentEncoding },
  };
  for (const [name, values] of Object.entries(marks)) {
    if (!isForwardable(name)) continue;
    for (const value of [values].flat()) {
      const field = fieldOf(name, value);
      if (field !== undefined) headers.append(name, field);
      else {log.warn("HTTP cannot carry the reply's header {header}, so it is left out", {
          function: functionName,
          header: name,
        });}
    }
  }
  headers.set("x-content-type-options", "nosniff");
  if (type) {
    headers.set("content-type", /^text\/[^;]+$/i.test(type) ? `${type}; charset=utf-8` : type);
  }
  return headers;
}

/**
 * A header's value as HTTP carries it: the bytes of its UTF-8, one to a character. Undefined for
 * one that it cannot carry, such as a line break, which would start another header.
 */
function fieldOf(name: string, value: unknown): string | undefined {
  const fits = /^[\w!#$%&'*+.^`|~-]+$/.test(name) && typeof value !== "object" &&
    !/[^\t\P{Cc}]/u.test(`${value}`);
  return fits ? Buffer.from(`${value}`).toString("latin1") : undefined;
}

export function errorBody({ code, message, id, issues }: CallError): object {
  return { error: { code, message, id, issues } };
}

export function errorResponse(
  error: CallError,
  status: number = OWN_STATUS[error.code] ?? 500,
  headers: Record<string, string> = status === 503 ? { "retry-after": "1" } : {},
): Response {
  return Response.json(errorBody(error), { status, headers });
}

/** `wait` is in milliseconds. */
export function rateLimited(error: CallError, wait: number): Response {
  return errorResponse(error, 429, { "retry-after": String(Math.max(1, Math.ceil(wait / 1000))) });
}

export function refusal(code: string, message: string, headers?: Record<string, string>): Response {
  return errorResponse(new CallError(code, message), undefined, headers);
}

function statusOf(code: string, source: unknown): number {
  if (code === "bad_input") return 400;
  if (source === "function") return 422;
  if (code === "conflict") return 409;
  if (source === "input" && code === "too_large") return 413;
  return code === "timeout" || code === "expired" ? 504 : 500;
}
