// What the gateway holds is bounded: so many requests, and so many bytes of their bodies.

import { Buffer } from "node:buffer";
import type { Patience } from "../broker/caller.ts";
import { CallError } from "../contract/call_error.ts";
import { formatSize } from "../contract/units.ts";
import { unlessAborted } from "../contract/waiting.ts";

const MAX_BYTES = 128 * 2 ** 20;

/** One request's place. Disposal frees it. */
export interface Seat extends Disposable {
  /** Rejects with a `CallError` as soon as the body is known not to fit, or not to come. */
  read(request: Request, maxBody: number, patience: Patience): Promise<Uint8Array>;
}

export class Admission {
  readonly #maxWaiting: number;
  #waiting = 0;
  #bytes = 0;

  constructor(maxWaiting: number) {
    this.#maxWaiting = maxWaiting;
  }

  admit(): Seat {
    if (this.#waiting >= this.#maxWaiting) throw busy();
    this.#waiting++;
    let held = 0;
    return {
      read: async (request, maxBody, patience) => {
        if (Number(request.headers.get("content-length")) > maxBody) throw tooLarge(maxBody);
        return await readBody(request, patience, (length) => {
          held += length;
          this.#bytes += length;
          if (held > maxBody) throw tooLarge(maxBody);
          // One body always fits, so that a function with a large maxBody can be reached.
          if (this.#bytes > Math.max(MAX_BYTES, held)) throw busy();
        });
      },
      [Symbol.dispose]: () => {
        this.#waiting--;
        this.#bytes -= held;
      },
    };
  }
}

/** `count` hears of each chunk before it is kept, and throws to refuse it. */
async function readBody(
  { body }: Request,
  { timeout, signal }: Patience,
  count: (length: number) => void,
): Promise<Uint8Array> {
  // AbortSignal.timeout would keep a timer for each request, long after its answer.
  const over = new AbortController();
  const giveUp = (): void => over.abort(signal?.reason);
  const timer = setTimeout(giveUp, timeout);
  signal?.addEventListener("abort", giveUp);
  try {
    const chunks: Uint8Array[] = [];
    for (const reader = body?.getReader(); reader;) {
      const { value: chunk } = await unlessAborted(reader.read(), over.signal);
      if (!chunk) break;
      count(chunk.length);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  } catch (error) {
    if (error instanceof CallError) throw error;
    throw new CallError("bad_input", "The request's body did not arrive whole and in time");
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", giveUp);
  }
}

function tooLarge(maxBody: number): Error {
  const limit = formatSize(maxBody);
  return new CallError("too_large", `The body is larger than this function's ${limit}`);
}

function busy(): Error {
  return new CallError("unavailable", "Too many requests are waiting. Try again shortly");
}
