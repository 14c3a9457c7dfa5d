// Consumes a queue a page at a time, and never more messages than it yields: a quorum queue counts
// every requeue as a failed delivery.

import type { Channel } from "amqplib";
import { AGAIN, retry } from "../../async/retry.ts";
import { sleep } from "../../async/sleep.ts";
import type { Received } from "../../message/message.ts";
import { listen, socketOf } from "../amqp/wire.ts";
import { closeChannel, replyText } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { Unsettled } from "../consume/unsettled.ts";
import { depthOf } from "../topology/inspect.ts";

export const MAX_PREFETCH = 100;

/** A page ends with the message that takes it past this size. */
export const PAGE_BYTES = 4 * 2 ** 20;

/** A queue that delivers nothing for this many milliseconds, and is not known to be empty, fails. */
const STALL = 60_000;

export interface Sessions {
  /** The reader's alone, because its connection is paused while a full page waits. */
  own: Session;
  /** For what must go on during such a pause. */
  shared: Session;
}

export interface Taken {
  message: Received;
  tag: number;
}

export class Pages {
  /** How many messages the queue had. It is known by the time of the first page. */
  total = Infinity;
  readonly #channel: Channel;
  readonly #shared: Session;
  readonly #queue: string;
  readonly #unsettled = new Unsettled();
  readonly #ended = new AbortController();
  #page: Taken[] = [];
  #bytes = 0;
  /** How many more messages the broker may deliver to the present consumer. */
  #credit = 0;
  #consuming = false;
  /** Aborts when the present consumer's credit is used up. */
  #filled = new AbortController();
  /** Aborts to wake the wait for a page. */
  #changed = new AbortController();

  static async open({ own, shared }: Sessions, queue: string): Promise<Pages> {
    return new Pages(await own.channel(), shared, queue);
  }

  private constructor(channel: Channel, shared: Session, queue: string) {
    this.#channel = channel;
    this.#shared = shared;
    this.#queue = queue;
    channel.on("error", (error) => this.#fail(replyText(error)));
    channel.on("close", () => this.#fail("the connection to the broker was lost"));
    listen(channel, { delivered: (message, tag) => this.#add({ message, tag }) });
  }

  /**
   * Yields pages until the queue is empty, or `wanted` returns 0. `wanted` gives the most messages
   * still to take. Messages that the prefetch has already allowed are yielded in any case.
   */
  async *take(wanted: () => number): AsyncGenerator<Taken[]> {
    for (let prefetch = 1; prefetch > 0;) {
      let largest = 0;
      this.#consuming = true;
      this.#consume(prefetch).catch((error) => this.#fail(replyText(error)));
      while (this.#consuming || this.#page.length > 0) {
        const page = await this.#nextPage();
        largest = Math.max(largest, ...page.map(({ message }) => message.body.length));
        if (page.length > 0) yield page;
      }
      await this.ack([]);
      if (this.#credit > 0) return;
      // The broker loads all that it is asked for at once, so ask for few when they are large.
      prefetch = Math.min(MAX_PREFETCH, Math.ceil(PAGE_BYTES / largest), wanted());
    }
  }

  /**
   * An ack would make an active consumer get another message, so acks wait until it is cancelled.
   */
  async ack(messages: Taken[]): Promise<void> {
    for (const { tag } of messages) this.#unsettled.finish(tag);
    if (this.#consuming || this.#unsettled.unacked === this.#unsettled.size) return;
    this.#ended.signal.throwIfAborted();
    this.#unsettled.flush((deliveryTag, multiple) =>
      this.#channel.ack({ fields: { deliveryTag } } as Parameters<Channel["ack"]>[0], multiple)
    );
    // Nothing confirms an ack, but the broker answers a channel's methods in order.
    await this.#channel.prefetch(1);
  }

  /** Closing the channel requeues the unacked messages, in order. */
  async [Symbol.asyncDispose](): Promise<void> {
    listen(this.#channel, {});
    socketOf(this.#channel).resume();
    await closeChannel(this.#channel);
  }

  #add(taken: Taken): void {
    this.#unsettled.add(taken.tag);
    this.#page.push(taken);
    this.#bytes += taken.message.body.length;
    if (--this.#credit === 0) this.#filled.abort();
    this.#update();
  }

  /** Whether the page is full and more messages are on their way. */
  #isFull(): boolean {
    return this.#bytes >= PAGE_BYTES && this.#consuming && this.#credit > 0;
  }

  #update(): void {
    if (this.#isFull()) socketOf(this.#channel).pause();
    else socketOf(this.#channel).resume();
    this.#changed.abort();
  }

  async #nextPage(): Promise<Taken[]> {
    this.#update();
    while (this.#consuming && !this.#isFull()) {
      this.#ended.signal.throwIfAborted();
      const { signal } = this.#changed = new AbortController();
      await sleep(STALL, signal);
      if (!signal.aborted) this.#fail(`it has not answered for ${STALL / 1000} s`);
    }
    this.#ended.signal.throwIfAborted();
    this.#bytes = 0;
    return this.#page.splice(0);
  }

  /** Consumes until `prefetch` messages have come, or the queue has no more. */
  async #consume(prefetch: number): Promise<void> {
    this.#credit = prefetch;
    this.#filled = new AbortController();
    await this.#channel.prefetch(prefetch);
    const cancelled = (): void => this.#fail("the broker cancelled the consumer");
    const { consumerTag } = await this.#channel.consume(this.#queue, cancelled);
    await this.#untilDrained();
    const ready = this.total === Infinity ? await this.#ready() : undefined;
    await this.#channel.cancel(consumerTag);
    if (ready !== undefined) this.total = this.#unsettled.size + ready;
    this.#consuming = false;
    this.#update();
  }

  /** Resolves when the consumer has had all that it is going to get. */
  async #untilDrained(): Promise<void> {
    const isEmpty = async (failures: number): Promise<void | typeof AGAIN> =>
      failures > 0 && await this.#ready() === 0 ? undefined : AGAIN;
    await retry(this.#filled.signal, isEmpty, { longest: 500 }).catch((error) => {
      if (this.#credit > 0) throw error;
    });
  }

  /**
   * How many messages wait in the queue. A quorum queue whose leader is slow answers that it has no
   * messages and no consumers, so only an answer that counts this reader's consumer is true.
   */
  #ready(): Promise<number> {
    return retry(this.#ended.signal, async () => {
      const depth = await depthOf(this.#shared, this.#queue);
      return depth?.consumerCount ? depth.messageCount : AGAIN;
    }, { first: 10, longest: 500 });
  }

  #fail(cause: string): void {
    this.#ended.abort(new Error(`Cannot read the queue "${this.#queue}": ${cause}`));
    this.#filled.abort();
    this.#changed.abort();
  }
}
