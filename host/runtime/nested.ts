import { CallError } from "../api/call_error.ts";
import type { Link } from "../ipc/link.ts";
import { TO_HOST } from "../ipc/protocol.ts";
import type { Content, Publication } from "../message/message.ts";
import { writePublication } from "../message/result.ts";

/** `ctx.call`s that wait for their replies. The host makes them, since a worker has no broker. */
export class NestedCalls {
  readonly #link: Link;
  readonly #waiting = new Map<number, (answer: Content | CallError) => void>();
  #lastId = 0;

  constructor(link: Link) {
    this.#link = link;
  }

  async make(parent: number, request: Publication, timeout: number): Promise<Content> {
    const id = this.#lastId = this.#lastId + 1 >>> 0;
    this.#link.send(TO_HOST.call, id, (writer) => {
      writePublication(writer.u32(parent).u32(timeout), request);
    });
    const answer = await new Promise<Content | CallError>((settle) =>
      this.#waiting.set(id, settle)
    );
    // Made here, so that its stack leads to the function's own line.
    if (answer instanceof CallError) throw new CallError(answer.code, answer.message);
    return answer;
  }

  answer(id: number, answer: Content | CallError): void {
    this.#waiting.get(id)?.(answer);
    this.#waiting.delete(id);
  }
}
