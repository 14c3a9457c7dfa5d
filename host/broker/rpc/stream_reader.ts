import { WaitQueue } from "../../async/wait_queue.ts";
import { Reader, utf8 } from "../../message/bytes.ts";
import type { Content } from "../../message/message.ts";
import { readContent } from "../../message/result.ts";
import type { Stream } from "../../message/stream.ts";
import type { ReplyQueue } from "./reply_queue.ts";
import { costOf, cut, type Kind, StreamLink, WINDOW } from "./stream_link.ts";

/** A host may stop right after a stream's end, which must then still count. In milliseconds. */
const LINGER = 1000;

/** The reading end of a stream. It gives the writer credit only for values that have been taken. */
export class StreamReader implements Stream {
  readonly head: Content;
  readonly #link: StreamLink;
  readonly #arrived = new WaitQueue<void, void>();
  readonly #values: Content[] = [];
  #ended = false;
  #owed = 0;

  /** `open` is the writer's first message. */
  constructor(replies: ReplyQueue, open: Content) {
    this.head = readContent(new Reader(open.body));
    this.#link = new StreamLink(replies, {
      receive: (kind, body) => this.#receive(kind, new Reader(body)),
      gone: () => cut("its host has stopped, or lost its connection"),
      linger: LINGER,
    });
    this.#link.receive(open);
    this.#grant(WINDOW);
  }

  async next(): Promise<Content | undefined> {
    const { signal } = this.#link;
    while (this.#values.length === 0) {
      if (this.#ended) return undefined;
      signal.throwIfAborted();
      await this.#arrived.wait(undefined, signal);
    }
    const value = this.#values.shift()!;
    this.#owed += costOf(value);
    if (this.#owed >= WINDOW / 4) this.#grant(this.#owed);
    return value;
  }

  close(reason: unknown = cut("its reader closed it")): void {
    this.#values.length = 0;
    this.#link.close(reason);
  }

  #grant(credit: number): void {
    this.#owed = 0;
    this.#link.send("credit", utf8(String(credit)));
  }

  #receive(kind: Kind | undefined, contents: Reader): void {
    if (kind === "open") return;
    // An `end` holds the error reply, if there is one.
    while (!contents.done) this.#values.push(readContent(contents));
    if (kind === "end") {
      this.#ended = true;
      this.#link.close(null);
    }
    this.#arrived.resolveAll();
  }
}
