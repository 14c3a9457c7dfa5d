// A returned `Response` as a reply. One that came from `fetch` still has another connection's headers.

import { Refusal } from "../../api/errors.ts";
import type { Headers } from "../../api/message.ts";
import { reply, type ReplyOptions } from "../../api/reply.ts";
import { sleep } from "../../async/sleep.ts";
import { tooLarge } from "../../message/body/limits.ts";
import { decodeBody } from "../../message/body/mod.ts";
import { exact, Writer } from "../../message/bytes.ts";
import { isForwardable } from "../../message/http.ts";
import type { Content } from "../../message/message.ts";
import { toReply } from "../../message/outgoing.ts";
import { outputSchema, validate } from "../schemas.ts";
import { type Call, canStream, resume, valuesOf } from "./call.ts";
import { pump } from "./pump.ts";

/** A body that states a length up to this is read whole, so that a failure can still be retried. */
const SMALL_BODY = 64 * 1024;

type Chunks = AsyncGenerator<Uint8Array, void, undefined>;

/** `chosen` is what a `reply` around the response says, and wins over it. */
export async function replyFromResponse(
  call: Call,
  response: Response,
  chosen: ReplyOptions,
): Promise<Content> {
  const { config, context, limits: { maxBody } } = call;
  if (response.bodyUsed || response.body?.locked) {
    throw new Refusal(
      "bad_output",
      "The Response's body has been read. Return a clone, or a new one",
    );
  }
  const options = {
    status: response.status,
    contentType: response.headers.get("content-type") ?? undefined,
    ...chosen,
    headers: { ...headersOf(response, Object.keys(chosen.headers ?? {})), ...chosen.headers },
  };
  const schema = outputSchema(config, options);
  const complete = new AbortController();
  const source = response.body?.pipeThrough(
    new TransformStream({ transform: asBytes, flush: () => complete.abort() }),
  );
  const rest = valuesOf<Uint8Array>(source ?? ReadableStream.from([]), context.signal);
  const first = (await rest.next()).value ?? undefined;
  const contentEncoding = first && encodingOf(response, first);
  const chunks = resume(first ? [first] : [], rest);

  const length = Number(response.headers.get("content-length") ?? Infinity);
  const isSmall = length <= SMALL_BODY && !response.headers.has("content-encoding");
  if (first && !isSmall && !schema && canStream(call)) {
    // A body that was made from a string or bytes is complete before the next turn of the event loop.
    await sleep(0, complete.signal);
    if (response.url || !complete.signal.aborted) {
      return (await pump(call, "body", reply(chunks, options), contentEncoding))!;
    }
  }

  const body = await whole(chunks, maxBody);
  if (!schema && !context.envelope) {
    const content = toReply(reply(first && body, options), false, maxBody);
    content.properties.contentEncoding = contentEncoding;
    return content;
  }
  const { contentType, ...others } = options;
  let value: unknown;
  try {
    value = decodeBody(body, { contentType, contentEncoding }, { maxBody });
  } catch (error) {
    throw error instanceof Refusal ? new Refusal("bad_output", error.message) : error;
  }
  const checked = await validate(schema, value, "result");
  if (!context.envelope) return toReply(reply(checked, options), true, maxBody);
  return toReply(context.envelope.wrapReply(reply(checked, others)), true, maxBody);
}

function asBytes(chunk: unknown, output: TransformStreamDefaultController<Uint8Array>): void {
  if (!(chunk instanceof Uint8Array)) {
    throw new Refusal("bad_output", "A Response's body must be a stream of Uint8Array");
  }
  if (chunk.length > 0) output.enqueue(chunk);
}

/** `replaced` are the names of headers to leave out, in any letter case. */
function headersOf({ headers }: Response, replaced: string[]): Headers {
  const hopByHop = headers.get("connection")?.split(/\s*,\s*/) ?? [];
  const leftOut = [...hopByHop, ...replaced, "content-encoding", "alt-svc"]
    .map((name) => name.toLowerCase());
  const kept: Headers = Object.fromEntries(
    [...headers]
      .filter(([name]) => isForwardable(name) && !leftOut.includes(name))
      .map(([name, value]) => [name, textOf(value)]),
  );
  if (kept["set-cookie"]) kept["set-cookie"] = headers.getSetCookie().map(textOf);
  return kept;
}

/** Fetch gives a header's bytes one to a character, and the gateway sends text as UTF-8. */
function textOf(value: string): string {
  const text = exact(Uint8Array.from(value, (character) => character.charCodeAt(0)));
  return typeof text === "string" ? text : value;
}

/**
 * `fetch` undoes gzip and Brotli, except for a range, but leaves the header. It then also ends up in
 * any `new Response(fetched.body, fetched)`, so the body's first bytes have to tell.
 */
function encodingOf({ headers, status, url }: Response, first: Uint8Array): string | undefined {
  const encoding = headers.get("content-encoding")?.toLowerCase();
  if (status === 206 || (encoding !== "gzip" && encoding !== "br")) return encoding;
  if (url) return undefined;
  if (encoding === "gzip") {
    return first[0] === 0x1f && (first[1] ?? 0x8b) === 0x8b ? "gzip" : undefined;
  }
  // Brotli has no signature, but is not text.
  const start = new TextDecoder().decode(first.subarray(0, 1024), { stream: true });
  return /[^\s\P{Cc}]|\ufffd/u.test(start) ? "br" : undefined;
}

async function whole(chunks: Chunks, maxBody: number): Promise<Uint8Array> {
  const body = new Writer();
  for await (const chunk of chunks) {
    if (body.length + chunk.length > maxBody) throw tooLarge("The Response's body", maxBody);
    body.bytes(chunk);
  }
  return body.take();
}
