import { setMaxListeners } from "node:events";
import type { Channel } from "amqplib";
import type { Arguments, QueueType } from "../../api/config.ts";
import { KeyedLock, type Release } from "../../async/keyed_lock.ts";
import { sleep } from "../../async/sleep.ts";
import { WaitQueue } from "../../async/wait_queue.ts";
import type { Received } from "../../message/message.ts";
import { listen } from "../amqp/wire.ts";
import { closeChannel, replyText } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { Disconnected } from "../publish/confirm_channel.ts";
import { depthOf } from "../topology/inspect.ts";
import type { FunctionQueue } from "../topology/topology.ts";
import { type AckWindow, ackWindowOf } from "./ack_timeout.ts";
import { Acks } from "./acks.ts";
import { type Copyable, republishIfAtRisk } from "./delivery_limit.ts";

/** With this many acks on their way to a quorum queue, the broker's channel holds back the rest. */
const ACKS_IN_FLIGHT = 32;

/** How long held-back acks get to reach a queue that cannot be asked, in milliseconds. */
const ACK_TIME = 500;

/** A consumer's states. It only ever moves forward through them, and may skip some. */
const STATES = [
  "consuming",
  /** It takes no more deliveries. Those in hand can still be settled. */
  "cancelled",
  /** The same, but not by choice: whoever needs the queue consumed must open another. */
  "interrupted",
  /** The broker has taken back whatever was not settled. */
  "closed",
] as const;

type State = typeof STATES[number];

/** A message in hand. Its tag means something only on the channel that it came by. */
export class Delivery implements Copyable {
  /** Set if later messages must not be acked until this one's ack has reached its queue. */
  flushAck?: () => Promise<void>;

  constructor(
    readonly message: Received,
    readonly tag: number,
    readonly from: Consumer,
    readonly ackWindow?: AckWindow,
  ) {}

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
    return !this.from.isUnsettled(this.tag);
  }

  ack(): void {
    this.from.ack(this.tag);
  }

  /** The one way to give a message back. It keeps the message from any delivery limit. */
  requeue(): Promise<void> {
    return this.from.requeue(this);
  }
}

export interface ConsumerOptions {
  /** For a function's queue, whose messages are replaced by copies before they are dropped. */
  functionQueue?: FunctionQueue;
  /** The type of a queue whose messages must go back in their order. */
  ordered?: QueueType;
}

/** One channel's deliveries, from `consume` until each has been settled. */
export class Consumer {
  readonly session: Session;
  readonly #channel: Channel;
  readonly #options: ConsumerOptions;
  readonly #acks: Acks;
  #state: State = "consuming";
  /** Each aborts when the consumer reaches or passes that state. */
  readonly #reached = {
    cancelled: new AbortController(),
    interrupted: new AbortController(),
    closed: new AbortController(),
  };
  /** Woken whenever less is in hand. */
  readonly #progress = new WaitQueue<void, void>();
  /** A prefetch applies to the next consumer, so the two are set in one turn. */
  readonly #turns = new KeyedLock();
  /** Only for an ordered queue: the deliveries that go back when the channel closes. */
  readonly #requeuedOnClose = new Set<number>();
  #consumerTags: string[] = [];
  /** Until this resolves, a message that went back could come straight here again. */
  #cancelling?: Promise<unknown>;
  /** The queue, if the prefetch is so high that the broker's channel may hold back acks for it. */
  #ackBacklogQueue?: string;
  #retained = 0;
  #consumes = 0;

  static async open(session: Session, options: ConsumerOptions = {}): Promise<Consumer> {
    return new Consumer(session, await session.channel(), options);
  }

  private constructor(session: Session, channel: Channel, options: ConsumerOptions) {
    this.session = session;
    this.#channel = channel;
    this.#options = options;
    this.#acks = new Acks(channel);
    setMaxListeners(0, this.signal, this.stopping);
    channel.on("error", (error) => this.#enter("interrupted", replyText(error)));
    channel.on("close", () => this.#enter("closed"));
  }

  get signal(): AbortSignal {
    return this.#reached.closed.signal;
  }

  get stopping(): AbortSignal {
    return this.#reached.cancelled.signal;
  }

  /** Aborts, with the reason as text, if it stops without being cancelled. */
  get interrupted(): AbortSignal {
    return this.#reached.interrupted.signal;
  }

  /** How many deliveries are still to be settled. */
  get inFlight(): number {
    return this.#acks.unsettled.size - this.#requeuedOnClose.size;
  }

  /**
   * `prefetch` counts from now: what an earlier `consume` left unsettled is not in it. `handle` takes
   * over all of the channel's deliveries.
   */
  async consume(
    queue: string,
    prefetch: number,
    handle: (delivery: Delivery) => void,
    args?: Arguments,
  ): Promise<void> {
    const { functionQueue } = this.#options;
    listen(this.#channel, {
      delivered: (message, tag) => {
        this.#acks.unsettled.add(tag);
        handle(
          new Delivery(
            message,
            tag,
            this,
            functionQueue && ackWindowOf(this.session, functionQueue.name),
          ),
        );
      },
    });
    this.#acks.prefetch = prefetch;
    if (prefetch > ACKS_IN_FLIGHT) this.#ackBacklogQueue = queue;
    this.#consumerTags.push(await this.#subscribe(queue, prefetch, args));
  }

  isUnsettled(tag: number): boolean {
    return this.#acks.unsettled.has(tag);
  }

  ack(tag: number): void {
    this.#acks.ack(tag);
    if (this.#state !== "consuming") this.#acks.send();
    this.#progress.resolveAll();
  }

  async requeue(delivery: Delivery): Promise<void> {
    const { functionQueue, ordered } = this.#options;
    if (delivery.settled || this.#state === "closed") return;
    if (ordered) {
      // A nack may send it to the back, and later messages are in hand. Closing restores the order.
      this.#requeuedOnClose.add(delivery.tag);
      if (this.#state === "consuming") {
        this.#enter("interrupted", "a message had to go back to its place");
      }
    } else {
      await this.#cancelling;
      if (functionQueue && await republishIfAtRisk(delivery, functionQueue)) return delivery.ack();
      this.#acks.requeue(delivery.tag);
    }
    this.#progress.resolveAll();
  }

  /** Keeps `drain` from closing the channel, as a delivery in hand would. */
  retain(): Release {
    let count = 1;
    this.#retained++;
    return () => {
      this.#retained -= count;
      count = 0;
      this.#progress.resolveAll();
    };
  }

  /** Resolves when fewer than `count` deliveries are in hand, or the channel has closed. */
  async fewerThan(count: number): Promise<void> {
    while (this.inFlight >= count && this.#state !== "closed") await this.#progress.wait();
  }

  /** Resolves when the broker has read the acks so far, so that a lost connection cannot undo them. */
  async sendAcks(): Promise<void> {
    this.#acks.send();
    // Any request on the channel is answered in turn with them, and this one changes nothing.
    await this.#turns.run("", () => this.#channel.prefetch(this.#acks.prefetch)).catch(() => {});
  }

  /**
   * Resolves when the acks so far have reached `queue`. Nothing confirms an ack, but a quorum queue
   * answers `consume` and `cancel` in turn with them. This may bring one more delivery.
   */
  async flushAcks(queue: string): Promise<void> {
    this.#acks.send();
    await this.#channel.cancel(await this.#subscribe(queue, 1));
  }

  /** Stops the deliveries. Those in hand can still be settled. */
  async cancel(): Promise<void> {
    // A quorum queue takes back the deliveries that are on their way to a cancelled consumer, and
    // puts them before those that are in hand. So an ordered one goes on until its channel closes.
    const tags = this.#options.ordered === "quorum" ? [] : this.#consumerTags.splice(0);
    const cancels = tags.map((tag) => this.#channel.cancel(tag));
    this.#cancelling = Promise.allSettled([this.#cancelling, ...cancels]);
    this.#enter("cancelled");
    await this.#cancelling;
  }

  /** Closes the channel once every delivery has been settled. Call `cancel` first. */
  async drain(): Promise<void> {
    await this.#emptied();
    const queue = !this.#options.ordered && this.#takeAckBacklogQueue();
    if (queue) {
      await (this.#cancelling = this.flushAcks(queue).catch(() => {}));
      await this.#emptied();
    }
    await this.close();
  }

  /** Sends the acks that are due. The broker takes back whatever else is in hand. */
  async close(): Promise<void> {
    listen(this.#channel, {});
    this.#acks.close();
    const queue = this.#state !== "closed" && this.#takeAckBacklogQueue();
    this.#enter("closed");
    // Acks that are held back would end with the channel. They only get time, since the message that
    // a flush brings would go back unseen, and out of its order.
    if (queue) await sleep(ACK_TIME, this.session.signal);
    await closeChannel(this.#channel);
  }

  #subscribe(queue: string, prefetch: number, args?: Arguments): Promise<string> {
    return this.#turns.run("", async () => {
      await this.#channel.prefetch(prefetch);
      const options = { consumerTag: `w${this.#consumes++}`, arguments: args };
      const cancelled = (): void => void this.#onCancelled(queue);
      return (await this.#channel.consume(queue, cancelled, options)).consumerTag;
    });
  }

  async #onCancelled(queue: string): Promise<void> {
    this.#enter("interrupted", "the broker cancelled the consumer");
    // What came from a deleted queue will not come again, so it may finish. A queue that is still
    // there has taken its messages back, as RabbitMQ 4.3 does at a consumer's timeout.
    // Without its held queue, an ordered consumer cannot go on either.
    const isHeldQueue = queue !== (this.#options.functionQueue?.name ?? queue);
    if (isHeldQueue || await depthOf(this.session, queue).catch(() => undefined)) {
      await this.close();
    }
  }

  #takeAckBacklogQueue(): string | undefined {
    const queue = this.#ackBacklogQueue;
    this.#ackBacklogQueue = undefined;
    return this.#acks.count > ACKS_IN_FLIGHT ? queue : undefined;
  }

  async #emptied(): Promise<void> {
    while (this.inFlight + this.#retained > 0 && this.#state !== "closed") {
      await this.#progress.wait();
    }
  }

  /** `reason` says why it is interrupted, if it was not already. */
  #enter(state: Exclude<State, "consuming">, reason: string = "the channel was closed"): void {
    if (STATES.indexOf(state) <= STATES.indexOf(this.#state)) return;
    this.#state = state;
    const { cancelled, interrupted, closed } = this.#reached;
    if (state === "closed") closed.abort(new Disconnected("The message went back to the broker"));
    if (state !== "cancelled") interrupted.abort(reason);
    cancelled.abort();
    if (state === "closed") this.#progress.resolveAll();
  }
}
