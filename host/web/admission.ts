// What the gateway holds is bounded: so many requests, and so many bytes of their bodies.

import { Buffer } from "node:buffer";
import { CallError } from "../contract/call_error.ts";
import { formatSize } from "../contract/units.ts";
import { unlessAborted } from "../contract/waiting.ts";

const MAX_BYTES = 128 * 2 ** 20;

/** One request's place. Disposal frees it. */
export interface Seat extends Disposable {
  /** Rejects with a `CallError` as soon as the body is known not to fit. */
  read(request: Request, maxBody: number, signal: AbortSignal): Promise<Uint8Array>;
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
      read: async (request, maxBody, signal) => {
        const tooLarge = (): Error =>
          new CallError(
            "too_large",
            `The body is larger than this function's ${formatSize(maxBody)}`,
          );
        if (Number(request.headers.get("content-length")) > maxBody) throw tooLarge();
        const chunks: Uint8Array[] = [];
        for (const reader = request.body?.getReader(); reader;) {
          const { value: chunk } = await unlessAborted(reader.read(), signal);
          if (!chunk) break;
          held += chunk.length;
          this.#bytes += chunk.length;
          if (held > maxBody) throw tooLarge();
          // One body always fits, so that a function with a large maxBody can be reached.
          if (this.#bytes > Math.max(MAX_BYTES, held)) throw busy();
          chunks.push(chunk);
        }
        return Buffer.concat(chunks);
      },
      [Symbol.dispose]: () => {
        this.#waiting--;
        this.#bytes -= held;
      },
    };
  }
}

function busy(): Error {
  return new CallError("unavailable", "Too many requests are waiting. Try again shortly");
}
