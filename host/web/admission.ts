// What the gateway holds is bounded: so many requests, and so many bytes of their bodies.

import { unlessAborted } from "../async/abort.ts";
import type { Patience } from "../broker/caller.ts";
import { CallError } from "../contract/call_error.ts";
import { formatSize } from "../contract/units.ts";

/** On its way through the HTTP server, the broker and a worker, a body takes several times its size. */
const MAX_BYTES = 64 * 2 ** 20;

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
      read: (request, maxBody, patience) => {
        return readBody(request, patience, (length) => {
          if (held + length > maxBody) throw tooLarge(maxBody);
          // One body always fits, so that a function with a large maxBody can be reached.
          if (this.#bytes > held && this.#bytes + length > MAX_BYTES) throw busy();
          held += length;
          this.#bytes += length;
        });
      },
      [Symbol.dispose]: () => {
        this.#waiting--;
        this.#bytes -= held;
      },
    };
  }
}

/** `count` hears of bytes before they are kept, and throws to refuse them. */
async function readBody(
  request: Request,
  { timeout, signal }: Patience,
  count: (length: number) => void,
): Promise<Uint8Array> {
  // AbortSignal.timeout would keep a timer for each request, long after its answer.
  const over = new AbortController();
  const giveUp = (): void => over.abort(signal?.reason);
  const timer = setTimeout(giveUp, timeout);
  signal?.addEventListener("abort", giveUp);
  try {
    const { headers } = request;
    // A stated length is counted at once, so that what will not fit is refused unread.
    if (headers.has("content-length") && !headers.has("transfer-encoding")) {
      count(Number(headers.get("content-length")));
      return await unlessAborted(request.bytes(), over.signal);
    }
    let [body, filled] = [new Uint8Array(), 0];
    for (const reader = request.body?.getReader(); reader;) {
      const { value: chunk } = await unlessAborted(reader.read(), over.signal);
      if (!chunk) break;
      count(chunk.length);
      // Copied, since a chunk of even one byte is a view that keeps 64 KB alive.
      if (filled + chunk.length > body.length) {
        const larger = new Uint8Array(2 * (filled + chunk.length));
        larger.set(body);
        body = larger;
      }
      body.set(chunk, filled);
      filled += chunk.length;
    }
    return body.subarray(0, filled);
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
