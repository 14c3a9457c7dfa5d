// From node:http's request and response to the Fetch API's, which Hono works with.

import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { context, type Span, trace } from "@opentelemetry/api";
import { free } from "../message/bytes.ts";

export type Handler = (request: Request) => Response | Promise<Response>;

/** How long a client may take no part of its response, in milliseconds. */
const WRITE_TIMEOUT = 30_000;
/** A body is written in parts of this size, so that a slow reader's progress can be seen. */
const PART = 64 * 1024;

export function toListener(handler: Handler): RequestListener {
  return async (incoming, outgoing) => {
    try {
      const chunks = incoming.iterator({ destroyOnReturn: false });
      const request = toRequest(incoming, chunks);
      const response = request && await inServerSpan(outgoing, () => handler(request));
      // The rest of a refused body is read and dropped. Closing on it would reset the connection,
      // and the client might lose the answer.
      chunks.return!().then(() => incoming.on("data", free).resume(), () => {});
      await send(response ?? new Response(null, { status: 400 }), outgoing);
    } catch {
      // Hono answers a handler's errors, so the client has gone, or the response broke off.
      outgoing.destroy();
    }
  };
}

/**
 * With an exporter, Deno makes a span for each request, but keeps it on the response instead of
 * making it the active one. Should it move, a call's parent is the HTTP caller's span instead.
 */
function inServerSpan<Result>(outgoing: ServerResponse, work: () => Result): Result {
  const key = Object.getOwnPropertySymbols(outgoing).find((key) => key.description === "kOtelSpan");
  const span: Span | undefined = key && Reflect.get(outgoing, key);
  return span ? context.with(trace.setSpan(context.active(), span), work) : work();
}

/** Undefined if Fetch cannot express it, as with a malformed `Host` or the method `TRACE`. */
function toRequest(
  incoming: IncomingMessage,
  chunks: AsyncIterable<Uint8Array>,
): Request | undefined {
  const { method, url = "/", rawHeaders, headers: { host = "localhost" } } = incoming;
  try {
    const headers = new Headers();
    for (let at = 0; at < rawHeaders.length; at += 2) {
      headers.append(rawHeaders[at], rawHeaders[at + 1]);
    }
    // Not resolved against the origin, which would take the "a" of the path "//a" for a host.
    const target = url.startsWith("/") ? new URL(`http://${host}`).origin + url : url;
    const body = method === "GET" || method === "HEAD" ? null : ReadableStream.from(chunks);
    return new Request(target, { method, headers, body });
  } catch {
    return undefined;
  }
}

async function send({ status, headers, body }: Response, outgoing: ServerResponse): Promise<void> {
  // A response that is merely slow to be produced has nothing waiting to be written.
  outgoing.setTimeout(WRITE_TIMEOUT, () => outgoing.writableLength > 0 && outgoing.destroy());
  outgoing.statusCode = status;
  for (const [name, value] of headers) outgoing.appendHeader(name, value);
  if (!body) return void outgoing.end();

  const { socket } = outgoing.req;
  const reader = body.getReader();
  let wake: (() => void) | undefined;
  // A stream may be silent for long, and its source must hear at once that the client has gone.
  const leave = (): void => {
    reader.cancel().catch(() => {});
    wake?.();
  };
  socket.once("close", leave);
  outgoing.on("drain", () => wake?.());
  try {
    while (!socket.destroyed) {
      const { done, value } = await reader.read();
      if (done) return void outgoing.end();
      for (let at = 0; at < value.length && !socket.destroyed; at += PART) {
        if (outgoing.write(value.subarray(at, at + PART))) continue;
        await new Promise<void>((resolve) => wake = resolve);
      }
    }
    leave();
  } catch {
    // The body broke off. The client gets what has been written, but never the mark of its end.
    outgoing.write("", () => socket.destroySoon());
  } finally {
    socket.off("close", leave);
  }
}
