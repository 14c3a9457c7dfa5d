// The rules of `config.http`.

import { z } from "zod";
import { METHODS, parseRoute, routeShape } from "./route.ts";
import type { HttpSettings } from "./settings.ts";

const ROUTE_RULE = `one of ${METHODS.join(", ")} and a path, as in "POST /orders/:id"`;
const ORIGIN_RULE = 'an origin with no path, as in "https://shop.example", or "*"';
const HEADER_RULE = "a header's name";

const flag = z.boolean("true or false").default(false);

const route = z.string(ROUTE_RULE).refine(parseRoute, ROUTE_RULE);
const routes = z.array(route).min(1, "a list of at least one route").refine((list) => {
  const valid = list.flatMap((text) => parseRoute(text) ?? []);
  return new Set(valid.map(routeShape)).size === valid.length;
}, "a list in which no two routes match the same requests");

/** A browser sends an origin in one spelling, and no other would ever match. */
function isOrigin(text: string): boolean {
  const url = URL.parse(text);
  return text === "*" || (!!url && !text.includes("*") && `${url.protocol}//${url.host}` === text);
}

const origins = z.array(z.string(ORIGIN_RULE).refine(isOrigin, ORIGIN_RULE), "a list of origins")
  .min(1, "a list of at least one origin");

const cors = z.union([
  origins,
  z.strictObject({
    origins,
    credentials: flag,
    headers: z.array(z.string(HEADER_RULE).regex(/^[\w-]+$/, HEADER_RULE), "a list of names")
      .optional(),
  }).refine(
    ({ origins, credentials }) => !(credentials && origins.includes("*")),
    'without "*" if it has credentials, since every site could then act as your users',
  ),
], "a list of origins, or { origins, credentials, headers }");

export const httpSchema = z.union([
  route,
  routes,
  z.strictObject({
    route: z.union([route, routes], ROUTE_RULE),
    cors: cors.optional(),
    async: flag,
  }),
], "a route, a list of routes, or { route, cors, async }");

export function httpSettingsOf(http: z.output<typeof httpSchema>): HttpSettings {
  const { route, cors, async } = typeof http === "string" || Array.isArray(http)
    ? { route: http, cors: undefined, async: false }
    : http;
  return {
    routes: [route].flat().map((text) => parseRoute(text)!),
    cors: Array.isArray(cors) ? { origins: cors, credentials: false } : cors,
    async,
  };
}
