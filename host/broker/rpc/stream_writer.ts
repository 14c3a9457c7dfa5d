import { CallError } from "../../api/call_error.ts";
import { sleep } from "../../async/sleep.ts";
import { WaitQueue } from "../../async/wait_queue.ts";
import { NO_BYTES, readable, recycle, Writer } from "../../message/bytes.ts";
import type { Content } from "../../message/message.ts";
import { writeContent } from "../../message/result.ts";
import { sendTo } from "../publish/send.ts";
import type { Address, ReplyQueue } from "./reply_queue.ts";
import { costOf, cut, type Kind, StreamLink } from "./stream_link.ts";

/** How long a reader has to accept a stream, in seconds. It does so as soon as it hears. */
const ACCEPT_WITHIN = 15;

/** The writing end of a stream. Values that are written during one publish share the next. */
export class StreamWriter {
  readonly #replies: ReplyQueue;
  readonly #link: StreamLink;
  readonly #credited = new WaitQueue<void, void>();
  readonly #unsent = new Writer();
  #credit = 0;
  #flushing?: Promise<void>;

  constructor(replies: ReplyQueue) {
    this.#replies = replies;
    this.#link = new StreamLink(replies, {
      receive: (kind, body) => {
        if (kind !== "credit") return;
        this.#credit += Number(readable(body)) || 0;
        this.#credited.resolveAll();
      },
      gone: readerLeft,
      linger: 0,
    });
  }

  /** Aborts with a `CallError` once no more can be sent. Its code is "cancelled" if the reader left. */
  get signal(): AbortSignal {
    return this.#link.signal;
  }

  /**
   * Resolves when the reader has accepted the stream, or `signal` has aborted. `to` is a function
   * for a reader in this host.
   */
  async open(head: Content, to: Address | ((open: Content) => void)): Promise<void> {
    writeContent(this.#unsent, head);
    if (typeof to === "function") to(this.#link.message("open", this.#unsent.take()));
    else this.#link.send("open", this.#unsent.take(), to);
    const answered = new AbortController();
    this.#closeUnlessAnswered(answered.signal);
    await this.#hasCredit();
    answered.abort();
  }

  /** Resolves when the reader has room for another value. Rejects with `signal`'s reason. */
  async write(value: Content): Promise<void> {
    this.signal.throwIfAborted();
    writeContent(this.#unsent, value);
    this.#credit -= costOf(value);
    this.#flushing ??= this.#flush();
    await this.#hasCredit();
    this.signal.throwIfAborted();
  }

  /** Resolves when all has been sent, or cannot be. `error` is an error reply. */
  async end(error?: Content): Promise<void> {
    await this.#flushing;
    if (error) writeContent(this.#unsent, error);
    await this.#send("end");
    this.close();
  }

  /** Unless the stream has ended, the reader learns that it was cut. */
  close(): void {
    this.#link.close(cut("its host gave it up"));
  }

  /**
   * An alarm holds up the reader's answer, and the broker tells only those who publish of one. So a
   * second counts once the broker has confirmed an empty message, which the reply queue ignores.
   */
  async #closeUnlessAnswered(answered: AbortSignal): Promise<void> {
    const { session, queue } = this.#replies;
    for (let seconds = 0; seconds < ACCEPT_WITHIN; seconds++) {
      await sleep(1000, answered);
      if (answered.aborted) return;
      // It rejects if the connection is lost, which closes the link too.
      await sendTo(session, queue, { properties: {}, body: NO_BYTES }).catch(() => {});
    }
    if (!answered.aborted) this.#link.close(readerLeft());
  }

  async #hasCredit(): Promise<void> {
    while (this.#credit <= 0 && !this.signal.aborted) {
      await this.#credited.wait(undefined, this.signal);
    }
  }

  async #flush(): Promise<void> {
    while (this.#unsent.length > 0) await this.#send("values");
    this.#flushing = undefined;
  }

  async #send(kind: Kind): Promise<void> {
    const body = this.#unsent.take();
    await this.#link.send(kind, body);
    recycle(body);
  }
}

function readerLeft(): CallError {
  return new CallError("cancelled", "The stream's reader has left");
}
