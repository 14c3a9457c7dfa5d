import { setMaxListeners } from "node:events";
import type { Channel } from "amqplib";
import type { Arguments, QueueType } from "../../api/config.ts";
import { Aborter } from "../../async/abort.ts";
import { KeyedLock, type Release } from "../../async/keyed_lock.ts";
import { sleep } from "../../async/sleep.ts";
import { WaitQueue } from "../../async/wait_queue.ts";
import { listen } from "../amqp/wire.ts";
import { closeChannel, replyText } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { Disconnected } from "../publish/confirm_channel.ts";
import { depthOf } from "../topology/inspect.ts";
import type { FunctionQueue } from "../topology/topology.ts";
import { ackWindowOf } from "./ack_timeout.ts";
import { Acks } from "./acks.ts";
import { Delivery } from "./delivery.ts";
import { republishIfAtRisk } from "./delivery_limit.ts";

/** With this many acks on their way to a quorum queue, the broker's channel holds back the rest. */
const ACKS_IN_FLIGHT = 32;

/** How long held-back acks get to reach a queue that cannot be asked, in milliseconds. */
const ACK_TIME = 500;

/** A consumer's states. It only ever moves forward through them, and may skip some. */
const STATES = [
  "consuming",
  /** No more deliveries start. Unacked ones can still be settled. */
  "cancelled",
  /** As "cancelled", but not on request: the owner must open another consumer to go on. */
  "interrupted",
  /** The channel is closed, and the broker has requeued every unacked delivery. */
  "closed",
] as const;

type State = typeof STATES[number];

export interface ConsumerOptions {
  /** Set for a function's queue, to protect its messages from a delivery limit. */
  functionQueue?: FunctionQueue;
  /** The queue's type. Set only if requeued messages must keep their order. */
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
    cancelled: new Aborter(),
    interrupted: new Aborter(),
    closed: new Aborter(),
  };
  /** Woken whenever a delivery is settled or a `retain` is released. */
  readonly #progress = new WaitQueue<void, void>();
  /** basic.qos applies to the next basic.consume, so each pair is sent under this lock. */
  readonly #turns = new KeyedLock();
  /** Only for an ordered queue: the deliveries that closing the channel will requeue. */
  readonly #requeuedOnClose = new Set<number>();
  #consumerTags: string[] = [];
  /** Until this resolves, a requeued message could be redelivered to this same consumer. */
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

  /** Aborts, with the reason as text, if the consumer is interrupted or its channel closes. */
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
      // A nack may put the message behind later ones. Closing the channel requeues all in order.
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

  /** Keeps `drain` from closing the channel, as an unacked delivery would. */
  retain(): Release {
    let count = 1;
    this.#retained++;
    return () => {
      this.#retained -= count;
      count = 0;
      this.#progress.resolveAll();
    };
  }

  /** Resolves when fewer than `count` deliveries are in flight, or the channel has closed. */
  async fewerThan(count: number): Promise<void> {
    while (this.inFlight >= count && this.#state !== "closed") await this.#progress.wait();
  }

  /** Resolves when the broker has read the acks so far, so that a lost connection cannot undo them. */
  async sendAcks(): Promise<void> {
    this.#acks.send();
    // The broker handles a channel's methods in order, so the reply to this no-op follows the acks.
    await this.#turns.run("", () => this.#channel.prefetch(this.#acks.prefetch)).catch(() => {});
  }

  /**
   * Resolves when the acks so far have reached `queue`. AMQP does not confirm an ack, but a quorum
   * queue handles a `consume` and a `cancel` only after earlier acks. The brief consumer may get
   * one more delivery.
   */
  async flushAcks(queue: string): Promise<void> {
    this.#acks.send();
    await this.#channel.cancel(await this.#subscribe(queue, 1));
  }

  /** Stops the deliveries. Unacked ones can still be settled. */
  async cancel(): Promise<void> {
    // On basic.cancel, a quorum queue requeues the deliveries that are still in transit, and they
    // end up ahead of the earlier, unacked ones. So an ordered consumer sends no cancel, and lasts
    // until its channel closes.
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

  /** Sends the pending acks and closes the channel. The broker requeues every other delivery. */
  async close(): Promise<void> {
    listen(this.#channel, {});
    this.#acks.close();
    const queue = this.#state !== "closed" && this.#takeAckBacklogQueue();
    this.#enter("closed");
    // The broker's channel may still be buffering acks for a quorum queue (see `ACKS_IN_FLIGHT`),
    // and closing would drop them. So give them time. `flushAcks` would be surer, but it can bring
    // one more delivery, which would be requeued unhandled and out of order.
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
    // If the queue was deleted, its messages will not be redelivered, so let them finish. If the
    // queue still exists, the broker has requeued them, as RabbitMQ 4.3 does at a consumer timeout,
    // so close. An ordered consumer that has lost its held queue must close too.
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

  /** `reason` goes to the `interrupted` signal, unless that has already aborted. */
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
