import { CallError } from "../api/call_error.ts";
import { InFlightMap } from "../async/in_flight_map.ts";
import type { Link } from "../ipc/link.ts";
import { CODECS, FAILURE, type HostMethod, type ParamsOf, type ResultOf } from "../ipc/methods.ts";
import { FRAME, sendHostRequest } from "../ipc/protocol.ts";
import type { Reader } from "../message/bytes.ts";

/** What a worker has asked of its host, such as a `ctx.call`: a worker has no broker or store. */
export class HostRequests {
  readonly #link: Link;
  readonly #waiting = new InFlightMap<
    number,
    (response: [kind: number, payload: Reader]) => void
  >();
  #lastId = 0;

  constructor(link: Link) {
    this.#link = link;
  }

  /** `call` is the id of the host's request whose code is asking. Rejects with a `CallError`. */
  readonly ask = async <Name extends HostMethod>(
    call: number,
    method: Name,
    params: ParamsOf<Name>,
  ): Promise<ResultOf<Name>> => {
    const id = this.#lastId = this.#lastId + 1 >>> 0;
    sendHostRequest(this.#link, id, call, method, params);
    const [kind, payload] = await new Promise<[number, Reader]>((resolve) =>
      this.#waiting.set(id, resolve)
    );
    if (kind === FRAME.result) return CODECS[method].result.read(payload);
    // The error is made here, so that its stack leads to the function's own line.
    const { code, message } = FAILURE.read(payload);
    throw new CallError(code, message);
  };

  onResponse(kind: number, id: number, payload: Reader): void {
    this.#waiting.get(id)?.([kind, payload]);
    this.#waiting.delete(id);
  }
}
