// One HTTP request, sent through the broker to its function.

import { targetOf } from "../broker/names.ts";
import { NO_BYTES, utf8 } from "../contract/bytes.ts";
import { CallError } from "../contract/call_error.ts";
import type { Settings } from "../contract/config.ts";
import { messageOf } from "../contract/errors.ts";
import { httpMarks, type HttpRequest } from "../contract/http.ts";
import type { Publication } from "../contract/message.ts";
import { toPublication } from "../contract/outgoing.ts";
import type { Host } from "../dispatch/version.ts";
import type { Seat } from "./admission.ts";
import { responseTo } from "./responses.ts";

/** How long a request may take in all, unless its function's own timeout is longer. */
const PATIENCE = 30_000;
/** Lets a function's own timeout come back as the more exact answer. */
const MARGIN = 2000;

export interface Exchange {
  request: Request;
  params: Record<string, string>;
  settings: Settings;
  seat: Seat;
  /** Aborts with a `CallError` when the gateway can wait no longer. */
  signal: AbortSignal;
}

export async function forward(
  { broker, caller }: Pick<Host, "broker" | "caller">,
  { request, params, settings, seat, signal }: Exchange,
): Promise<Response> {
  if (!broker.current) throw new CallError("unavailable", "The broker is not available");
  const prefer = request.headers.get("prefer") ?? "";
  const async = /(^|,)\s*respond-async\s*($|[,;])/i.test(prefer);
  const wait = Number(/(?:^|,)\s*wait\s*=\s*"?(\d+)/i.exec(prefer)?.[1]) * 1000 || Infinity;
  const deadline = Date.now() +
    Math.min(async ? PATIENCE : wait, Math.max(PATIENCE, settings.timeout + MARGIN));

  const http = describe(request, params);
  const body = http.method === "GET" ? utf8(JSON.stringify(http.query)) : await seat
    .read(
      request,
      settings.maxBody,
      AbortSignal.any([signal, AbortSignal.timeout(deadline - Date.now())]),
    );
  const publication = publicationOf(settings, http, body, async);
  const patience = { timeout: Math.max(1, deadline - Date.now()), signal };
  if (!async) return responseTo(await caller.call(publication, patience, {}));

  await caller.send(publication, patience);
  const headers = { "preference-applied": "respond-async" };
  return Response.json({ id: publication.properties.messageId }, { status: 202, headers });
}

function describe(request: Request, params: Record<string, string>): HttpRequest {
  const { pathname, searchParams } = new URL(request.url);
  const byName = Map.groupBy(searchParams, ([name]) => name);
  const query = [...byName].map((
    [name, pairs],
  ) => [name, pairs.length === 1 ? pairs[0][1] : pairs.map(([, value]) => value)]);
  return {
    method: request.method === "HEAD" ? "GET" : request.method,
    ...{ path: pathname, params, query: Object.fromEntries(query) },
    headers: Object.fromEntries(request.headers),
  };
}

function publicationOf(
  settings: Settings,
  http: HttpRequest,
  body: Uint8Array,
  persistent: boolean,
): Publication {
  const { method, headers } = http;
  const label = (name: string): string | undefined => {
    if (!/^[\t -~]{0,255}$/.test(headers[name] ?? "")) {
      throw new RangeError(`${name} is too long, or not ASCII`);
    }
    return headers[name] || undefined;
  };
  try {
    const messageId = label("idempotency-key");
    const options = { headers: httpMarks(http), messageId, persistent };
    const { properties, ...rest } = toPublication(targetOf(settings), NO_BYTES, options, 0);
    properties.contentType = method === "GET" ? "application/json" : label("content-type");
    properties.contentEncoding = method === "GET" ? undefined : label("content-encoding");
    return { ...rest, properties, body };
  } catch (error) {
    throw new CallError(
      "bad_input",
      `The request's headers cannot be passed on: ${messageOf(error)}`,
    );
  }
}
