// The messages between a stream's writer and its reader, each of which listens on its reply queue.
//
//   writer: open, then values, then end      reader: credit
//
// `open` is the reply to the request, and the reader's first `credit` accepts it. So if a request
// reaches two writers, only one sends values. Both ends also ping. An end that has died is found
// out because its queue has gone with its connection, and one that has closed answers `gone`.

import { CallError } from "../../api/call_error.ts";
import { messageOf } from "../../api/errors.ts";
import { sleep } from "../../async/sleep.ts";
import { NO_BYTES, readable } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content } from "../../message/message.ts";
import { countIn, encodeTable, splitTable } from "../../message/table.ts";
import { sendTo } from "../publish/send.ts";
import { type Address, GONE, type ReplyQueue, sayGone, STREAM_TYPE } from "./reply_queue.ts";

export type Kind = "open" | "values" | "end" | "credit" | "ping";

/** The writer waits while values of this cost have not been read. */
export const WINDOW = 2 ** 20;

/** Its bytes, but enough that no more than 256 values fill the window. */
export function costOf({ body }: Content): number {
  return Math.max(body.length, WINDOW / 256);
}

/** In milliseconds. */
const PING_INTERVAL = 2000;

export function kindOf({ properties }: Content): Kind | undefined {
  const type = readable(properties.type);
  return type?.startsWith(STREAM_TYPE) ? type.slice(STREAM_TYPE.length) as Kind : undefined;
}

export interface LinkEvents {
  receive(kind: Kind | undefined, body: Uint8Array): void;
  /** The error to close with once the other end has gone. */
  gone(): CallError;
  /** How long its last messages may still be on their way then, in milliseconds. */
  linger: number;
}

/** One end of a stream. It delivers the other end's messages in order and with no gap, or closes. */
export class StreamLink {
  readonly #id = crypto.randomUUID();
  readonly #replies: ReplyQueue;
  readonly #events: LinkEvents;
  readonly #closed = new AbortController();
  #peer?: Address;
  #sent = 0;
  #received = 0;
  /** One message is sent at a time, since a large one may use a channel of its own. */
  #sending: Promise<void> = Promise.resolve();

  constructor(replies: ReplyQueue, events: LinkEvents) {
    this.#replies = replies;
    this.#events = events;
    replies.waiting.set(this.#id, {
      receive: (message) => this.receive(message),
      fail: () => this.close(cut("the connection to the broker was lost")),
    });
  }

  /** Aborts when the link closes, with the reason. */
  get signal(): AbortSignal {
    return this.#closed.signal;
  }

  receive(message: Content): void {
    const { type, headers, replyTo, messageId } = message.properties;
    if (readable(type) === GONE) return this.close(this.#events.gone());
    if (!this.#peer) {
      this.#peer = { queue: readable(replyTo ?? ""), id: readable(messageId) };
      this.#keepPinging();
    }
    const sequence = countIn(splitTable(headers), HEADER.sequence) ?? Infinity;
    // A publish whose confirm is overdue is repeated.
    if (sequence < this.#received) return;
    if (sequence > this.#received++) return this.close(cut("the broker dropped a part of it"));
    try {
      this.#events.receive(kindOf(message), message.body);
    } catch (error) {
      this.close(cut(`a part of it cannot be read: ${messageOf(error)}`));
    }
  }

  /** The next message of this end, for a caller that delivers it by itself. */
  message(kind: Kind, body: Uint8Array): Content {
    const headers = encodeTable({ [HEADER.sequence]: this.#sent++ });
    const sender = { replyTo: this.#replies.replyTo, messageId: this.#id };
    return { properties: { type: STREAM_TYPE + kind, headers, ...sender }, body };
  }

  /** Resolves once the broker has confirmed the message, or the link has closed. */
  send(kind: Kind, body: Uint8Array, to: Address = this.#peer!): Promise<void> {
    return this.#sending = this.#sending.then(async () => {
      if (this.signal.aborted) return;
      const message = this.message(kind, body);
      message.properties.correlationId = to.id;
      const problem = await sendTo(this.#replies.session, to.queue, message);
      if (problem?.kind === "missing") {
        await sleep(this.#events.linger, this.signal);
        this.close(this.#events.gone());
      } else if (problem) this.close(cut(problem.message));
    }).catch((error) => this.close(cut(messageOf(error))));
  }

  close(reason: unknown): void {
    if (this.signal.aborted) return;
    this.#replies.waiting.delete(this.#id);
    this.#closed.abort(reason);
    if (this.#peer) sayGone(this.#replies.session, this.#peer);
  }

  async #keepPinging(): Promise<void> {
    while (!this.signal.aborted) {
      await sleep(PING_INTERVAL, this.signal);
      await this.send("ping", NO_BYTES);
    }
  }
}

export function cut(cause: string): CallError {
  return new CallError("unavailable", `The stream was cut: ${cause}`);
}
