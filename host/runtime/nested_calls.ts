import { CallError } from "../api/call_error.ts";
import type { Link } from "../ipc/link.ts";
import type { NestedCall } from "../ipc/methods.ts";
import { sendRequest } from "../ipc/protocol.ts";
import type { Content } from "../message/message.ts";
import type { Failure } from "../message/outcome.ts";

/** `ctx.call`s that wait for their replies. The host makes them, since a worker has no broker. */
export class NestedCalls {
  readonly #link: Link;
  readonly #waiting = new Map<number, (response: Content | Failure) => void>();
  #lastId = 0;

  constructor(link: Link) {
    this.#link = link;
  }

  async make(call: NestedCall): Promise<Content> {
    const id = this.#lastId = this.#lastId + 1 >>> 0;
    sendRequest(this.#link, id, "call", call);
    const response = await new Promise<Content | Failure>((resolve) =>
      this.#waiting.set(id, resolve)
    );
    // The error is made here, so that its stack leads to the function's own line.
    if ("code" in response) throw new CallError(response.code, response.message);
    return response;
  }

  onResponse(id: number, response: Content | Failure): void {
    this.#waiting.get(id)?.(response);
    this.#waiting.delete(id);
  }
}
