// Tells whether a message is the same as the one that first used its idempotency key. This is part
// of the store's schema.

import { Buffer } from "node:buffer";
import { hash } from "node:crypto";
import type { HttpRequest } from "../../api/message.ts";
import { formatRoute } from "../../config/route.ts";
import type { Settings } from "../../config/settings.ts";
import { boundaryOf } from "../../message/body/labels.ts";
import { readable } from "../../message/bytes.ts";
import type { Content } from "../../message/message.ts";

export function digestOf(
  message: Content,
  http: HttpRequest | undefined,
  settings: Settings,
): string {
  const digest = shortHash(settings.body === "form" ? withoutBoundary(message) : message.body);
  if (!http) return digest;
  // An HTTP request's route, path parameters and query are part of its input, so they count too.
  // The first route goes without saying, so that stored entries still match once more are added.
  const isFirst = !http.route || http.route === formatRoute(settings.http!.routes[0]);
  return shortHash(
    JSON.stringify([digest, http.params, http.query, ...isFirst ? [] : [http.route]]),
  );
}

function shortHash(data: string | Uint8Array): string {
  return hash("sha256", data, "base64url").slice(0, 22);
}

/** A client picks a new boundary each time that it sends a multipart form. */
function withoutBoundary({ properties, body }: Content): string | Uint8Array {
  const boundary = boundaryOf(readable(properties.contentType));
  if (!boundary) return body;
  const text = Buffer.from(body.buffer, body.byteOffset, body.length).toString("latin1");
  // No byte reads as this character, so it cannot be mistaken for content.
  return text.replaceAll(`--${boundary}`, "\u0100");
}
