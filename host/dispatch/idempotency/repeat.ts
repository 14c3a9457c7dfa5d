// Guards the stored reply to a repeated HTTP request. The function does not run for a repeat, so
// its own checks of the caller's credentials do not run either.

import type { HttpRequest } from "../../api/message.ts";
import { newId } from "../../broker/dead/dead_letter.ts";
import { utf8 } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import { looksLikeCredential } from "../../message/http.ts";
import type { Content } from "../../message/message.ts";
import { encodeTable } from "../../message/table.ts";
import type { MessageContext } from "../context.ts";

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

/**
 * The error reply for a request with other credentials. It is not a `Failure`, because the stored
 * result is still valid, and its unsent publications must still be sent.
 */
export function conflictReply({ request, version: { log } }: MessageContext): Content {
  const message = "This idempotency key was already used with other credentials";
  const error = { code: "conflict", message, id: newId() };
  if (request) log.warn(message, { event: "idempotency_conflict", id: error.id });
  const headers = encodeTable({ [HEADER.error]: error.code });
  return {
    properties: { contentType: "application/json", headers },
    body: utf8(JSON.stringify({ error })),
  };
}
