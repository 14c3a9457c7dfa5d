// One HTTP request, sent through the broker to its function.

import { CallError } from "../api/call_error.ts";
import { messageOf } from "../api/errors.ts";
import type { HttpRequest } from "../api/message.ts";
import { carrierOf, underActiveSpan } from "../broker/publish/tracing.ts";
import { targetOf } from "../broker/topology/names.ts";
import type { Settings } from "../config/settings.ts";
import { scopeOf } from "../dispatch/scope.ts";
import { startMark } from "../dispatch/start_mark.ts";
import type { Host } from "../dispatch/version.ts";
import { byName } from "../message/body/form.ts";
import { NO_BYTES, utf8 } from "../message/bytes.ts";
import { HEADER } from "../message/header_names.ts";
import { toAmqpHeaders } from "../message/http.ts";
import type { Publication } from "../message/message.ts";
import { toPublication } from "../message/outgoing.ts";
import { streamKindOf } from "../message/stream.ts";
import type { Seat } from "./admission.ts";
import { asksForJson, preferencesOf } from "./negotiation.ts";
import { rateLimited, responseTo } from "./responses.ts";
import type { Match } from "./router.ts";
import { EVENT_ID } from "./stream_formats.ts";
import { streamResponse } from "./stream_response.ts";

/** How long a request may take in all, unless its function's own timeout is longer. */
const PATIENCE = 30_000;
/** Lets a function's own timeout come back as the more exact answer. */
const MARGIN = 2000;

/** What the gateway uses of its host. */
export type Reach = Pick<Host, "broker" | "caller" | "store">;

export interface Exchange extends Match {
  request: Request;
  seat: Seat;
  /** Aborts with a `CallError` when the gateway can wait no longer. */
  signal: AbortSignal;
}

export async function forward(
  host: Reach,
  { request, route, params, settings, seat, signal }: Exchange,
): Promise<Response> {
  const { broker, caller } = host;
  // An EventSource whose stream has ended is reconnecting, and 204 tells it to stop.
  if (request.headers.get("last-event-id") === EVENT_ID) {
    return new Response(null, { status: 204, headers: { "cache-control": "no-store" } });
  }
  if (!broker.current) throw new CallError("unavailable", "The broker is not available");
  const { respondAsync, wait } = preferencesOf(request.headers.get("prefer") ?? "");
  // A 202 goes out before the function can check who is calling, so its author must ask for that.
  const async = respondAsync && settings.http!.async;
  const deadline = Date.now() +
    Math.min(async ? PATIENCE : wait, Math.max(PATIENCE, settings.timeout + MARGIN));

  const http = describe(request, route, params);
  if (settings.idempotency?.computed === false && !http.headers["idempotency-key"]) {
    throw new CallError("bad_input", "This route needs an Idempotency-Key header");
  }
  const body = http.method === "GET"
    ? queryOf(request, http, settings)
    : await seat.read(request, settings.maxBody, { timeout: deadline - Date.now(), signal });
  seat.startWaiting();
  const publication = publicationOf(settings, http, body, async);
  const trace = underActiveSpan(carrierOf((name) => request.headers.get(name)));
  const limits = { timeout: Math.max(1, deadline - Date.now()), signal, trace };
  if (!async) {
    const functionName = settings.name;
    return await caller.stream(publication, limits, {}).then(
      (stream) =>
        streamKindOf(stream.head)
          ? streamResponse(stream, { request, functionName, signal, release: seat.keep() })
          : responseTo(stream.head, functionName),
      (error) => unanswered(host, settings, publication, error),
    );
  }

  await caller.send(publication, limits);
  const headers = { "preference-applied": "respond-async" };
  return Response.json({ id: publication.properties.messageId }, { status: 202, headers });
}

/** A request that never started while its function's bucket is empty was held back by that. */
async function unanswered(
  { broker, store }: Reach,
  settings: Settings,
  request: Publication,
  error: CallError,
): Promise<Response> {
  const { rateLimit, queue } = settings;
  const session = broker.current;
  if (error.code !== "timeout" || !rateLimit || !session) throw error;
  const key = scopeOf(session, queue.name);
  const [bucket, mark] = await store.use(
    (open) =>
      Promise.all([
        open.take(key, rateLimit, 0),
        open.take(...startMark(key, settings, request), 0),
      ]),
    AbortSignal.timeout(500),
  ).catch(() => []);
  if (!bucket || !mark?.left) throw error;
  if (bucket.left > 1 || (bucket.left === 1 && rateLimit.burst === 1)) throw error;
  const text = "The function's rate limit did not let this request start in time";
  return rateLimited(new CallError("expired", text), bucket.wait);
}

function describe(request: Request, route: string, params: Record<string, string>): HttpRequest {
  const { pathname, searchParams } = new URL(request.url);
  return {
    method: request.method === "HEAD" ? "GET" : request.method,
    path: pathname,
    route,
    params,
    query: byName(searchParams),
    headers: Object.fromEntries(request.headers),
  };
}

/** The body that stands for a GET's query. */
function queryOf({ url }: Request, { query }: HttpRequest, { body }: Settings): Uint8Array {
  return utf8(body === "form" ? new URL(url).search.slice(1) : JSON.stringify(query));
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
    const accept = asksForJson(headers.accept ?? "") ? "application/json" : undefined;
    const marks = { ...toAmqpHeaders(http), [HEADER.accept]: accept };
    // A retry or a replay runs later, so a signature's age has to be measured from this time.
    const options = { headers: marks, messageId, persistent, timestamp: new Date() };
    const { properties, ...rest } = toPublication(targetOf(settings), NO_BYTES, options, 0);
    // A query is read as JSON without a label. With one, a string would be answered in quotes.
    const queryType = settings.body === "form" ? undefined : accept;
    properties.contentType = method === "GET" ? queryType : label("content-type");
    properties.contentEncoding = method === "GET" ? undefined : label("content-encoding");
    return { ...rest, properties, body };
  } catch (error) {
    throw new CallError(
      "bad_input",
      `The request's headers cannot be passed on: ${messageOf(error)}`,
    );
  }
}
