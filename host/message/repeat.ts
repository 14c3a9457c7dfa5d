// Guards the stored reply to a repeated HTTP request. The function does not run for a repeat, so
// its own checks of the caller's credentials do not run either.

import { Buffer } from "node:buffer";
import { hash } from "node:crypto";
import type { HttpRequest } from "../api/message.ts";
import { boundaryOf } from "./body/labels.ts";
import { readable, utf8 } from "./bytes.ts";
import { HEADER } from "./header_names.ts";
import { looksLikeCredential } from "./http.ts";
import type { Content } from "./message.ts";
import { encodeTable } from "./table.ts";

export const OTHER_BODY = "This idempotency key was already used with a different body";
export const OTHER_SENDER = "This idempotency key was already used with other credentials";

/** Headers that describe the message or its way here. Clients and proxies change them at a retry. */
const INCIDENTAL = new RegExp(
  [
    /^(accept|content|sec|if|x-b3|x-datadog|x-stainless|amz-sdk)(-|$)/,
    /^(host|connection|keep-alive|te|transfer-encoding|expect|prefer|priority|cache-control|pragma)$/,
    /^(user-agent|origin|referer|date|via|forwarded|cdn-loop|baggage|b3|cf-(ray|visitor|ipcountry))$/,
    /^x-(original-)?forwarded-(for|host|port|proto|scheme|server)$/,
    /(^|-)(trace(parent|state)?|(request|correlation|cf)-?id|request-start|timestamp|timeout)(-|$)/,
    /(^|-)(idempotency|retry|retries|attempt|delivery|ip|external-address)(-|$)/,
  ].map(({ source }) => source).join("|"),
);

/**
 * The headers that may identify the sender, as one string. A function can trust any header, such as
 * an `X-User` from its proxy, so every header counts except the incidental ones.
 */
export function credentialsOf({ headers }: HttpRequest): string {
  const counts = (name: string): boolean => looksLikeCredential(name) || !INCIDENTAL.test(name);
  const names = Object.keys(headers).filter(counts).sort();
  return JSON.stringify(names.map((name) => [name, headers[name]]));
}

/** A hash of a request's credentials, to store with `key`. Empty for a message that is not HTTP. */
export function senderOf(http: HttpRequest | undefined, key: string): string {
  return http ? hash("sha256", JSON.stringify([key, credentialsOf(http)])).slice(0, 32) : "";
}

/**
 * The error reply for a request with other credentials. It is not a `Failure`, because the stored
 * result is still valid, and its unsent publications must still be sent.
 */
export function conflictReply(id?: string): Content {
  return errorReply("conflict", OTHER_SENDER, id);
}

export function errorReply(code: string, message: string, id?: string): Content {
  const headers = encodeTable({ [HEADER.error]: code });
  return {
    properties: { contentType: "application/json", headers },
    body: utf8(JSON.stringify({ error: { code, message, id } })),
  };
}

/** A client picks a new boundary each time that it sends a multipart form. */
export function withoutBoundary({ properties, body }: Content): string | Uint8Array {
  const boundary = boundaryOf(readable(properties.contentType));
  if (!boundary) return body;
  const text = Buffer.from(body.buffer, body.byteOffset, body.length).toString("latin1");
  // No byte reads as this character, so it cannot be mistaken for content.
  return text.replaceAll(`--${boundary}`, "\u0100");
}
