// Which function an HTTP request is for, and the answers that need none: 404, 405 and preflights.

import { Hono } from "hono";
import { formatRoute, METHODS, type Route } from "../config/route.ts";
import type { Settings } from "../config/settings.ts";
import { preflightMethod, preflightResponse, withCors } from "./cors.ts";
import type { Handler } from "./fetch_adapter.ts";
import { refusal } from "./responses.ts";

export interface Match {
  settings: Settings;
  route: string;
  params: Record<string, string>;
}

export function routerFor(
  functions: readonly Settings[],
  answer: (request: Request, match: Match) => Promise<Response>,
): Handler {
  const app = new Hono({ strict: false });
  const owners = new Map<unknown, Settings>();
  const routes = functions
    .flatMap((settings) => settings.http!.routes.map((route) => ({ route, settings })))
    .sort((a, b) => rankOf(a.route) < rankOf(b.route) ? -1 : 1);
  for (const { route, settings } of routes) {
    app.on(route.method, route.path, async ({ req }) => {
      const params = { ...req.param(), ...wildcardOf(route, req.url) };
      const response = await answer(req.raw, { settings, route: formatRoute(route), params });
      return withCors(req.raw, settings.http!.cors, response);
    });
    owners.set(app.routes.at(-1), settings);
  }

  app.notFound(({ req: { raw: request, path } }) => {
    const ownerOf = (method: string): Settings | undefined =>
      owners.get(app.router.match(method === "HEAD" ? "GET" : method, path)[0][0]?.[0][1]);
    const asked = preflightMethod(request);
    const cors = asked && [...METHODS, "HEAD"].includes(asked) && ownerOf(asked)?.http?.cors;
    if (cors) return preflightResponse(request, cors);

    const allowed = METHODS.filter(ownerOf);
    if (allowed.length === 0) return refusal("not_found", "No function has this path");
    const allow = allowed.join(", ");
    const response = refusal("method_not_allowed", `Use ${allowed.join(" or ")}`, { allow });
    const nearby = allowed.map((method) => ownerOf(method)!.http!.cors).find(Boolean);
    return withCors(request, asked ? undefined : nearby, response);
  });
  return (request) => app.fetch(request);
}

/** Hono takes the first route that matches: /orders/open, then /orders/:id, then /orders/*. */
function rankOf({ path }: Route): string {
  return path.replace(/[^/]+/g, (part) => part === "*" ? "2" : part[0] === ":" ? "1" : "0");
}

function wildcardOf({ path }: Route, url: string): { "*"?: string } {
  if (!path.endsWith("*")) return {};
  const rest = new URL(url).pathname.split("/").slice(path.split("/").length - 1).join("/");
  try {
    return { "*": decodeURIComponent(rest) };
  } catch {
    // Hono leaves a parameter with a malformed escape as it is too.
    return { "*": rest };
  }
}
