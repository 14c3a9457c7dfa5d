// What lets a page on another origin call a route. A browser enforces it, and nothing else does.

import type { Cors } from "../config/settings.ts";

/** How long a browser may remember the answer to a preflight, in seconds. */
const MAX_AGE = 600;

const PREFLIGHT_VARIES = "origin, access-control-request-method, access-control-request-headers";

/** The method that a preflight asks about. Undefined for any other request. */
export function preflightMethod({ method, headers }: Request): string | undefined {
  const isPreflight = method === "OPTIONS" && headers.has("origin");
  return isPreflight && headers.get("access-control-request-method") || undefined;
}

/** A refusal is an answer without the headers that allow. */
export function preflightResponse(request: Request, cors: Cors): Response {
  const headers = new Headers({ vary: PREFLIGHT_VARIES });
  if (allowOrigin(request, cors, headers)) {
    headers.set("access-control-allow-methods", preflightMethod(request)!);
    headers.set("access-control-max-age", String(MAX_AGE));
    const allowed = cors.headers
      ? ["content-type", ...cors.headers].join(", ")
      : request.headers.get("access-control-request-headers");
    if (allowed) headers.set("access-control-allow-headers", allowed);
  }
  return new Response(null, { status: 204, headers });
}

/** With `cors`, the config alone decides, and not the headers of a `Response` from elsewhere. */
export function withCors(request: Request, cors: Cors | undefined, response: Response): Response {
  if (!cors) return response;
  const { headers } = response;
  const names = Map.groupBy(new Set(headers.keys()), (name) => name.startsWith("access-control-"));
  for (const name of names.get(true) ?? []) headers.delete(name);
  const exposed = (names.get(false) ?? []).filter((name) => name !== "set-cookie");
  if (allowOrigin(request, cors, headers)) {
    headers.set("access-control-expose-headers", exposed.join(", "));
  }
  headers.append("vary", "origin");
  return response;
}

function allowOrigin(request: Request, { origins, credentials }: Cors, headers: Headers): boolean {
  const allowed = origins.find((one) => one === "*" || one === request.headers.get("origin"));
  if (!allowed) return false;
  headers.set("access-control-allow-origin", allowed);
  if (credentials) headers.set("access-control-allow-credentials", "true");
  return true;
}
