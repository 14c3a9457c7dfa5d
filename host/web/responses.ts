// From a function's reply, or the lack of one, to an HTTP response.

import { Buffer } from "node:buffer";
import { getLogger } from "@logtape/logtape";
import { CallError } from "../api/call_error.ts";
import { readable } from "../message/bytes.ts";
import { HEADER } from "../message/header_names.ts";
import type { Content } from "../message/message.ts";
import { errorIn } from "../message/read_reply.ts";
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

/** A reply cannot set these: they describe the connection or the body, or are the broker's. */
const RESERVED =
  /^(connection|keep-alive|transfer-encoding|upgrade|te|trailer|content-(length|type)|x-delivery-count|warren-.*)$/i;

export function responseTo(reply: Content, functionName: string): Response {
  const marks = decodeTable(reply.properties.headers);
  const error = errorIn(reply);
  const wait = marks[HEADER.retryAfter];
  if (error?.code === "expired" && wait !== undefined) return rateLimited(error, Number(wait));
  if (error) return errorResponse(error, statusOf(error.code, marks[HEADER.errorSource]));

  const headers = new Headers({ "x-content-type-options": "nosniff", "vary": "accept" });
  for (const [name, values] of Object.entries(marks)) {
    for (const value of [values].flat()) {
      if (RESERVED.test(name)) continue;
      const field = fieldOf(name, value);
      if (field !== undefined) headers.append(name, field);
      else {log.warn("HTTP cannot carry the reply's header {header}, so it is left out", {
          function: functionName,
          header: name,
        });}
    }
  }
  const type = readable(reply.properties.contentType);
  if (type) {
    headers.set("content-type", /^text\/[^;]+$/i.test(type) ? `${type}; charset=utf-8` : type);
  }
  const empty = reply.body.length === 0 && !type;
  if (!empty) headers.set("content-length", String(reply.body.length));
  return new Response(empty ? null : reply.body as Uint8Array<ArrayBuffer>, {
    status: empty ? 204 : 200,
    headers,
  });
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

export function errorResponse(
  { code, message, id, issues }: CallError,
  status: number = OWN_STATUS[code] ?? 500,
  headers: Record<string, string> = status === 503 ? { "retry-after": "1" } : {},
): Response {
  return Response.json({ error: { code, message, id, issues } }, { status, headers });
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
