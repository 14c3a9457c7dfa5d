// What the gateway holds is bounded: so many requests, and so many bytes of their bodies.

import { CallError } from "../api/call_error.ts";
import { unlessAborted } from "../async/abort.ts";
import type { Release } from "../async/keyed_lock.ts";
import type { CallLimits } from "../broker/rpc/caller.ts";
import { formatSize } from "../api/units.ts";
import { free } from "../message/bytes.ts";

/** On its way through the HTTP server, the broker and a worker, a body takes several times its size. */
const MAX_BYTES = 64 * 2 ** 20;

/** What one request holds. Disposal frees it. */
export interface Seat extends Disposable {
  /** Rejects with a `CallError` as soon as the body is known not to fit, or not to come. */
  read(request: Request, maxBody: number, limits: CallLimits): Promise<Uint8Array>;
  /** Counts the request as waiting for the broker from now on. Throws if too many are. */
  startWaiting(): void;
  /** Goes on counting the request after disposal, until the release: its response is a stream. */
  keep(): Release;
}

/** Only what has arrived is counted, so a client that promises a body and stalls holds nothing. */
export class Admission {
  readonly #maxWaiting: number;
  #waiting = 0;
  #bytes = 0;

  constructor(maxWaiting: number) {
    this.#maxWaiting = maxWaiting;
  }

  admit(): Seat {
    this.#refuseIfFull();
    const held = { waiting: 0, bytes: 0 };
    const refuseUnlessFits = (length: number, maxBody: number): void => {
      if (held.bytes + length > maxBody) throw tooLarge(maxBody);
      // One body always fits, so that a function with a large maxBody can be reached.
      if (this.#bytes > held.bytes && this.#bytes + length > MAX_BYTES) throw busy();
    };
    return {
      read: (request, maxBody, limits) => {
        refuseUnlessFits(Number(request.headers.get("content-length")), maxBody);
        return readBody(request, limits, (length) => {
          refuseUnlessFits(length, maxBody);
          held.bytes += length;
          this.#bytes += length;
        });
      },
      startWaiting: () => {
        this.#refuseIfFull();
        held.waiting++;
        this.#waiting++;
      },
      keep: () => {
        this.#waiting++;
        return () => void this.#waiting--;
      },
      [Symbol.dispose]: () => {
        this.#waiting -= held.waiting;
        this.#bytes -= held.bytes;
      },
    };
  }

  #refuseIfFull(): void {
    if (this.#waiting >= this.#maxWaiting) throw busy();
  }
}

/** `count` hears of bytes before they are kept, and throws to refuse them. */
async function readBody(
  request: Request,
  { timeout, signal }: CallLimits,
  count: (length: number) => void,
): Promise<Uint8Array> {
  // AbortSignal.timeout would keep a timer for each request, long after its answer.
  const over = new AbortController();
  const giveUp = (): void => over.abort(signal?.reason);
  const timer = setTimeout(giveUp, timeout);
  signal?.addEventListener("abort", giveUp);
  const declared = Number(request.headers.get("content-length") ?? Infinity);
  let [body, filled] = [new Uint8Array(), 0];
  try {
    for (const reader = request.body?.getReader(); reader;) {
      const { value: chunk } = await unlessAborted(reader.read(), over.signal);
      if (!chunk) break;
      count(chunk.length);
      // Copied, since a chunk of even one byte can be a view that keeps a large buffer alive.
      if (filled + chunk.length > body.length) {
        const larger = new Uint8Array(Math.min(2 * filled + chunk.length, declared));
        larger.set(body);
        free(body);
        body = larger;
      }
      body.set(chunk, filled);
      filled += chunk.length;
      free(chunk);
    }
    return body.subarray(0, filled);
  } catch (error) {
    free(body);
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
