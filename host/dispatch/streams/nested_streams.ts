import { CallError } from "../../api/call_error.ts";
import type { Content } from "../../message/message.ts";
import type { Stream } from "../../message/stream.ts";

/** The streams that one attempt reads with `ctx.stream`. None outlasts it, even if its worker dies. */
export class NestedStreams {
  #open: Map<number, Stream> | undefined = new Map();
  #lastId = 0;

  async add(opening: Promise<Stream>): Promise<number> {
    const stream = await opening;
    if (this.#open) this.#open.set(++this.#lastId, stream);
    else stream.close();
    return this.#lastId;
  }

  async read(id: number): Promise<Content | undefined> {
    const stream = this.#open?.get(id);
    if (!stream) throw new CallError("expired", "The stream has been closed");
    return await stream.next();
  }

  close(id: number): void {
    this.#open?.get(id)?.close();
    this.#open?.delete(id);
  }

  closeAll(): void {
    for (const stream of this.#open?.values() ?? []) stream.close();
    this.#open = undefined;
  }
}
