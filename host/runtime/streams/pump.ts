// Sends a stream's values to the host one by one, each when the reader has room for it.

import { setImmediate } from "node:timers/promises";
import { CallError } from "../../api/call_error.ts";
import { type Reply, reply } from "../../api/reply.ts";
import { NO_BYTES } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content } from "../../message/message.ts";
import { toReply, withAddedHeaders } from "../../message/outgoing.ts";
import { encodeValue, type StreamKind } from "../../message/stream.ts";
import type { Call } from "./call.ts";

/** While a call waits for its reader, its timeout is put off this often, in milliseconds. */
const RENEW_EVERY = 500;

/** Small values go to the host without a round trip each: up to 32, of this many bytes in all. */
const AHEAD = 64 * 1024;

/** Resolves with nothing if there were no values, and otherwise with an empty reply. */
export async function pump(
  { context, limits: { maxBody, timeout } }: Call,
  kind: StreamKind,
  { value: values, options }: Reply<AsyncIterable<unknown>>,
  contentEncoding?: string,
): Promise<Content | undefined> {
  let begun = false;
  let watching = true;
  let unanswered = 0;
  /** Why the host takes no more values. */
  let refusal: unknown;
  const stop = (error: Error): void => {
    refusal ??= error;
    context.abort(new DOMException(error.message, "AbortError"));
  };
  // One long extension would do, but the host would then not notice a thread that is stuck.
  const renew = (): void => context.extend(timeout + 4 * RENEW_EVERY);
  const wait = async (answer: Promise<unknown>): Promise<void> => {
    renew();
    const renewing = setInterval(renew, RENEW_EVERY);
    await answer;
    clearInterval(renewing);
    unanswered = 0;
  };

  try {
    for await (const value of values) {
      const encoded = encodeValue(value, maxBody);
      if (!begun) {
        const head = toReply(reply(undefined, options), false, maxBody);
        head.properties.contentEncoding = contentEncoding;
        begun = true;
        context.dropDeadline();
        await wait(
          context.ask("open_stream", withAddedHeaders(head, { [HEADER.stream]: kind })).catch(stop),
        );
        if (refusal) continue;
        context.ask("watch_stream", null).catch((error) => watching && stop(error));
      }
      const answer = context.ask("write_stream", encoded).catch(stop);
      unanswered += Math.max(encoded.body.length, AHEAD / 32);
      if (unanswered >= AHEAD) await wait(answer);
      context.extend();
      // The value must have left before the function goes on, since that may hold the thread.
      await setImmediate();
    }
  } catch (thrown) {
    if (!refusal || Object(thrown).name !== "AbortError") throw thrown;
    if (!(refusal instanceof CallError && refusal.code === "cancelled")) throw refusal;
    // A reader that leaves is no failure. But the function did not finish, so it publishes nothing.
    context.resultWith(END).publications.length = 0;
  } finally {
    watching = false;
  }
  return begun ? END : undefined;
}

const END: Content = { properties: {}, body: NO_BYTES };
