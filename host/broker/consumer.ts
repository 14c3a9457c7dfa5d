import { setMaxListeners } from "node:events";
import type { Logger } from "@logtape/logtape";
import type { Channel } from "amqplib";
import { sleep } from "../async/sleep.ts";
import { messageOf } from "../contract/errors.ts";
import type { Received } from "../contract/message.ts";
import { closeChannel, replyText } from "./connect.ts";
import { Disconnected } from "./lane.ts";
import type { Session } from "./session.ts";
import { Unsettled } from "./unsettled.ts";
import { listen, Outbox } from "./wire.ts";

/** After a fault of Warren's own, a message is held this long, so that it cannot loop fast. */
const HOLD = 5000;

/** With this many acks on their way to a quorum queue, the broker's channel holds back the rest. */
const ACKS_IN_FLIGHT = 32;

/** How long held-back acks get to reach a queue that cannot be asked, in milliseconds. */
const ACK_TIME = 500;

/** The longest that an ack is put off, in milliseconds. */
const LAZY_ACK = 2;

/** A message in hand. Its tag means something only on the channel that it came by. */
export class Delivery {
  constructor(readonly message: Received, readonly tag: number, readonly from: Consumer) {}

  get session(): Session {
    return this.from.session;
  }

  /** Aborts when the channel closes. The broker then has the message again, and acks do nothing. */
  get signal(): AbortSignal {
    return this.from.signal;
  }

  /** Aborts when its consumer takes no more. If it has not started by then, it should go back. */
  get stopping(): AbortSignal {
    return this.from.stopping;
  }

  get settled(): boolean {
    return !this.from.holds(this.tag);
  }

  ack(): void {
    this.from.ack(this.tag);
  }

  handBack(): void {
    this.from.requeue(this.tag);
  }

  /** After an error in settling it. If that was the connection ending, there is nothing to do. */
  async handBackLater(error: unknown, log: Logger): Promise<void> {
    await sleep(HOLD, this.signal);
    if (this.signal.aborted) return;
    log.error("Handing a message back: {cause}", { cause: messageOf(error) });
    this.handBack();
  }
}

/** One channel's deliveries, from `consume` until each has been settled. */
export class Consumer {
  readonly session: Session;
  /** Resolves with the reason if the broker stops the deliveries. */
  readonly interrupted: Promise<string>;
  readonly #channel: Channel;
  readonly #outbox: Outbox;
  readonly #unsettled = new Unsettled();
  readonly #closed = new AbortController();
  readonly #stopping = new AbortController();
  readonly #interrupt: (reason: string) => void;
  /** Only for an ordered queue: the deliveries that go back when the channel closes. */
  readonly #left?: Set<number>;
  #consumerTag?: string;
  /** The queue, if it may have more than `ACKS_IN_FLIGHT` messages here at once. */
  #crowded?: string;
  #acks = 0;
  #consumes = 0;
  #prefetch = 0;
  /** Acks up to this count go out at once, since the prefetch was lately half used. */
  #promptUntil = 0;
  #lazyAck?: ReturnType<typeof setTimeout>;
  #onEmpty?: () => void;

  static async open(session: Session, ordered: boolean = false): Promise<Consumer> {
    return new Consumer(session, await session.channel(), ordered);
  }

  private constructor(session: Session, channel: Channel, ordered: boolean) {
    this.#left = ordered ? new Set() : undefined;
    this.session = session;
    this.#channel = channel;
    this.#outbox = new Outbox(channel, () => {
      this.#unsettled.flush((tag, multiple) => this.#outbox.ack(tag, multiple));
    });
    let interrupted!: (reason: string) => void;
    this.interrupted = new Promise((resolve) => interrupted = resolve);
    const interrupt = this.#interrupt = (reason) => {
      this.#stopping.abort();
      interrupted(reason);
    };
    setMaxListeners(0, this.signal, this.stopping);
    channel.on("error", (error) => interrupt(replyText(error)));
    channel.on("close", () => {
      this.#closed.abort(new Disconnected("The message went back to the broker"));
      interrupt("the channel was closed");
      this.#onEmpty?.();
    });
  }

  get signal(): AbortSignal {
    return this.#closed.signal;
  }

  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  /** How many deliveries are not settled yet. */
  get held(): number {
    return this.#unsettled.size;
  }

  /** `prefetch` counts from now: what an earlier `consume` left unsettled is not in it. */
  async consume(
    queue: string,
    prefetch: number,
    handle: (delivery: Delivery) => void,
  ): Promise<void> {
    const delivered = (message: Received, tag: number): void => {
      this.#unsettled.add(tag);
      handle(new Delivery(message, tag, this));
    };
    const cancelled = (): void => this.#interrupt("the broker cancelled the consumer");
    this.#prefetch = prefetch;
    if (prefetch > ACKS_IN_FLIGHT) this.#crowded = queue;
    await this.#channel.prefetch(prefetch);
    listen(this.#channel, { delivered });
    const options = { consumerTag: `w${this.#consumes++}` };
    this.#consumerTag = (await this.#channel.consume(queue, cancelled, options)).consumerTag;
  }

  holds(tag: number): boolean {
    return this.#unsettled.has(tag);
  }

  ack(tag: number): void {
    this.#acks++;
    this.#unsettled.finish(tag);
    if (this.#unsettled.unacked >= this.#prefetch / 2) {
      this.#promptUntil = this.#acks + this.#prefetch;
    }
    if (this.#acks <= this.#promptUntil || this.stopping.aborted) return this.#settled();
    // The broker is not waiting for this slot, so the ack can wait for others to share its frame.
    this.#lazyAck ??= setTimeout(() => {
      this.#lazyAck = undefined;
      this.#settled();
    }, LAZY_ACK);
  }

  requeue(tag: number): void {
    if (!this.holds(tag)) return;
    if (this.#left) {
      // A nack may send it to the back, and later messages are in hand. Closing restores the order.
      this.#left.add(tag);
      this.#interrupt("a message had to go back to its place");
    } else {
      this.#unsettled.remove(tag);
      this.#outbox.requeue(tag);
    }
    this.#settled();
  }

  /** Stops the deliveries. Those in hand can still be settled. */
  async cancel(): Promise<void> {
    const consumerTag = this.#consumerTag;
    this.#consumerTag = undefined;
    if (consumerTag) await this.#channel.cancel(consumerTag).catch(() => {});
    // Only now, or what is handed back would come straight here again.
    this.#stopping.abort();
  }

  /** Closes the channel once every delivery has been settled. */
  async drain(): Promise<void> {
    if (!this.#isEmpty() && !this.signal.aborted) {
      await new Promise<void>((resolve) => this.#onEmpty = resolve);
    }
    await this.close();
  }

  /** Sends the acks that are due. The broker takes back whatever else is in hand. */
  async close(): Promise<void> {
    listen(this.#channel, {});
    clearTimeout(this.#lazyAck);
    this.#outbox.schedule();
    this.#outbox.close();
    const queue = this.#crowded;
    this.#crowded = undefined;
    if (queue && this.#acks > ACKS_IN_FLIGHT) await this.#awaitAcks(queue).catch(() => {});
    await closeChannel(this.#channel);
  }

  // Acks that are held back end with the channel, and nothing confirms an ack. But a quorum queue
  // answers `consume` and `cancel` in turn with them. The one message that this may take goes back.
  async #awaitAcks(queue: string): Promise<void> {
    // That message would get ahead of those that go back with it, so here they only get time.
    if (this.#left && this.held > 0) return await sleep(ACK_TIME, this.signal);
    await this.#channel.prefetch(1);
    const { consumerTag } = await this.#channel.consume(queue, () => {});
    await this.#channel.cancel(consumerTag);
  }

  #settled(): void {
    this.#outbox.schedule();
    if (this.#isEmpty()) this.#onEmpty?.();
  }

  #isEmpty(): boolean {
    return this.#unsettled.size === (this.#left?.size ?? 0);
  }
}
