// From a function's stream to an HTTP response that is read from it as the client takes it.

import type { CallError } from "../api/call_error.ts";
import { onAbort } from "../async/abort.ts";
import type { Release } from "../async/keyed_lock.ts";
import { readable } from "../message/bytes.ts";
import { HEADER } from "../message/header_names.ts";
import type { Content } from "../message/message.ts";
import { errorIn, statusIn } from "../message/read_reply.ts";
import { type Stream, streamKindOf, VALUE_TYPES } from "../message/stream.ts";
import { scalarIn, splitTable } from "../message/table.ts";
import { headersFor, isBodiless, responseTo } from "./responses.ts";
import { EVENTS, formatFor, type StreamFormat, verbatim } from "./stream_formats.ts";

export interface Reading {
  request: Request;
  functionName: string;
  /** Aborts with a `CallError` when the gateway stops. */
  signal: AbortSignal;
  /** Called once the stream is over. */
  release: Release;
}

export async function streamResponse(
  stream: Stream,
  { request, functionName, signal, release }: Reading,
): Promise<Response> {
  using cleanup = new DisposableStack();
  cleanup.defer(release);
  cleanup.defer(() => stream.close());
  cleanup.defer(onAbort(signal, () => stream.close(signal.reason)));
  signal.throwIfAborted();
  const first = await stream.next();
  if (first && errorIn(first)) return responseTo(first, functionName);

  const { head } = stream;
  const format = formatOf(head, request.headers.get("accept") ?? "", first);
  const headers = headersFor(head, format.contentType, functionName);
  if (format === EVENTS && !headers.has("cache-control")) headers.set("cache-control", "no-cache");
  // nginx would otherwise hold values back until its buffer is full.
  headers.set("x-accel-buffering", "no");
  const status = statusIn(head) ?? 200;
  if (request.method === "HEAD" || isBodiless(status)) {
    return new Response(null, { status, headers });
  }

  const owned = cleanup.move();
  const pieces = piecesOf(stream, format, first, signal, owned);
  const body = new ReadableStream<Uint8Array>({
    async pull(controller): Promise<void> {
      const { done, value } = await pieces.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: () => owned.dispose(),
  }, { highWaterMark: 0 });
  return new Response(body, { status, headers });
}

function formatOf(head: Content, accept: string, first?: Content): StreamFormat {
  const kind = streamKindOf(head);
  const chosen = kind === "collected"
    ? scalarIn(splitTable(head.properties.headers), HEADER.streamType)?.toString()
    : readable(head.properties.contentType);
  return kind === "body" ? verbatim(chosen ?? VALUE_TYPES.bytes) : formatFor(accept, chosen, first);
}

/** Throws if the response must break off, so that the client cannot take it for whole. */
async function* piecesOf(
  stream: Stream,
  format: StreamFormat,
  value: Content | undefined,
  stopped: AbortSignal,
  cleanup: DisposableStack,
): AsyncGenerator<Uint8Array, void> {
  using _cleanup = cleanup;
  if (!value && format.empty) yield format.empty;
  try {
    for (let isFirst = true; value; value = await stream.next(), isFirst = false) {
      const error = errorIn(value);
      if (error) throw error;
      yield format.value(value, isFirst);
    }
    // A stream that has been closed drops the values that it holds, and may then seem to have ended.
    stopped.throwIfAborted();
  } catch (error) {
    if (format.error) yield format.error(error as CallError);
    if (!format.endsCleanly) throw error;
  }
}
