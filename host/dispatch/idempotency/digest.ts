// Tells whether a message is the same as the one that first used its idempotency key. This is part
// of the store's schema.

import { hash } from "node:crypto";
import type { HttpRequest } from "../../api/message.ts";
import { formatRoute } from "../../config/route.ts";
import type { Settings } from "../../config/settings.ts";
import type { Content } from "../../message/message.ts";
import { withoutBoundary } from "../../message/repeat.ts";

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
