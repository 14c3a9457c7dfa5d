import type { Channel } from "amqplib";
import { FrameWriter } from "../amqp/wire.ts";
import { Unsettled } from "./unsettled.ts";

/** The longest that an ack is put off, in milliseconds. */
const LAZY_ACK = 5;

/**
 * Batches one channel's acks into few frames, without leaving the broker short of prefetch credit.
 */
export class Acks {
  readonly unsettled: Unsettled = new Unsettled();
  /** The prefetch of the channel's latest consumer. */
  prefetch = 0;
  readonly #frames: FrameWriter;
  #count = 0;
  /**
   * Once half the prefetch is unacked, the next `prefetch` acks go out at once: until `#count`
   * passes this.
   */
  #immediateUntilCount = 0;
  #timer?: ReturnType<typeof setTimeout>;

  constructor(channel: Channel) {
    this.#frames = new FrameWriter(channel, {
      beforeFlush: () => this.unsettled.flush((tag, multiple) => this.#frames.ack(tag, multiple)),
    });
  }

  /** How many deliveries have been acked. */
  get count(): number {
    return this.#count;
  }

  ack(tag: number): void {
    this.#count++;
    this.unsettled.finish(tag);
    if (this.unsettled.unacked >= this.prefetch / 2) {
      this.#immediateUntilCount = this.#count + this.prefetch;
    }
    if (this.#count <= this.#immediateUntilCount) return this.send();
    // The prefetch has room to spare, so this ack can wait to share a frame with others.
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.send();
    }, LAZY_ACK);
  }

  requeue(tag: number): void {
    if (this.unsettled.remove(tag)) this.#frames.requeue(tag);
  }

  /** Writes the acks that were put off, in this tick. */
  send(): void {
    this.#frames.schedule();
  }

  /** Writes what is due, and nothing after that. */
  close(): void {
    clearTimeout(this.#timer);
    this.send();
    this.#frames.close();
  }
}
