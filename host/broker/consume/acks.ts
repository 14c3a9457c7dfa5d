import type { Channel } from "amqplib";
import { FrameWriter } from "../amqp/wire.ts";
import { Unsettled } from "./unsettled.ts";

/** The longest that an ack is put off, in milliseconds. */
const LAZY_ACK = 2;

/** Writes one channel's acks and nacks, in as few frames as it can without starving the channel. */
export class Acks {
  readonly unsettled: Unsettled = new Unsettled();
  /** The prefetch of the channel's latest consumer. */
  prefetch = 0;
  readonly #frames: FrameWriter;
  #count = 0;
  /** Acks up to this count go out at once, since the prefetch was lately half used. */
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
    // The broker is not waiting for this slot, so the ack can wait for others to share its frame.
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
