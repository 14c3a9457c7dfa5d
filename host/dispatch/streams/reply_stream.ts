// A reply that streams. Its request is acked before anything goes out, so that the broker cannot
// deliver it again, and so that its `consumer_timeout` does not limit the stream.

import { CallError } from "../../api/call_error.ts";
import { onAbort, whenAborted } from "../../async/abort.ts";
import type { Release } from "../../async/keyed_lock.ts";
import type { Session } from "../../broker/connection/session.ts";
import { replyQueueOf } from "../../broker/rpc/reply_queue.ts";
import { StreamWriter } from "../../broker/rpc/stream_writer.ts";
import { readable } from "../../message/bytes.ts";
import type { Content } from "../../message/message.ts";

/** What a stream needs of its request's `Inbound`. */
interface Request {
  session: Session;
  signal: AbortSignal;
  caller?: { reply(content: Content): void };
  ackEarly?(): Promise<Release>;
}

/** Each method but `end` and `close` rejects with a `CallError` once the stream takes no more. */
export class ReplyStream {
  readonly #writer: Promise<StreamWriter>;
  readonly #held: (Release | undefined)[] = [];

  /** Sends `head` to the caller of `message`. */
  constructor(request: Request, message: Content, head: Content) {
    this.#writer = this.#open(request, message, head);
  }

  async opened(): Promise<void> {
    (await this.#writer).signal.throwIfAborted();
  }

  async write(value: Content): Promise<void> {
    await (await this.#writer).write(value);
  }

  async watch(): Promise<never> {
    const { signal } = await this.#writer;
    await whenAborted(signal);
    throw signal.reason;
  }

  /** `error` is an error reply. A reader that this does not reach finds its stream cut. */
  end(error?: Content): Promise<void> {
    return this.#writer.then((writer) => writer.end(error), () => {});
  }

  async close(): Promise<void> {
    await this.#writer.then((writer) => writer.close(), () => {});
    for (const release of this.#held) release?.();
  }

  async #open(request: Request, { properties }: Content, head: Content): Promise<StreamWriter> {
    const { session, signal, caller } = request;
    this.#held.push(await request.ackEarly?.());
    const replies = await replyQueueOf(session);
    // The ack may not have arrived, and another host would then run the request.
    if (signal.aborted) throw new CallError("unavailable", "The message went back to the broker");
    const writer = new StreamWriter(replies);
    this.#held.push(onAbort(signal, () => writer.close()));
    const queue = readable(properties.replyTo!);
    await writer.open(head, caller?.reply ?? { queue, id: readable(properties.correlationId) });
    return writer;
  }
}
