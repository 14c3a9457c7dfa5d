import type { Logger } from "@logtape/logtape";
import type { Arguments } from "../../api/config.ts";
import { unlessAborted, whenAborted } from "../../async/abort.ts";
import { AGAIN, backoffDelay, retry } from "../../async/retry.ts";
import { sleep } from "../../async/sleep.ts";
import { formatDuration } from "../../api/units.ts";
import type { Broker } from "../connection/broker.ts";
import { replyText } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { type FunctionQueue, queueTypeOf } from "../topology/topology.ts";
import { learnAckTimeout } from "./ack_timeout.ts";
import { Consumer } from "./consumer.ts";
import type { Delivery } from "./delivery.ts";
import { deliveryCountOf, republish } from "./delivery_limit.ts";
import { HeldQueue } from "./held_queue.ts";
import { lockOrder, waitForEarlierConsumers } from "./order_lock.ts";

export interface SubscriptionOptions {
  queue: string;
  prefetch: number;
  /**
   * Set for a function's queue, to protect its messages from a delivery limit: see
   * delivery_limit.ts.
   */
  functionQueue?: FunctionQueue;
  /** Needs `functionQueue`. Only one host consumes at a time, and a requeue keeps the order. */
  ordered?: boolean;
  /**
   * Milliseconds that a message may stay unacked. Sent as `x-consumer-timeout`, where supported.
   */
  ackTimeout?: number;
  /** Consuming waits for this promise, which may take as long as a call. */
  after?: Promise<unknown>;
  /** Declares what the queue needs. It runs before every attempt to consume. */
  prepare(session: Session): Promise<void>;
  handle(delivery: Delivery): void;
  log: Logger;
}

export type SubscriptionState =
  | { kind: "waiting" }
  | { kind: "standby" }
  | { kind: "consuming"; consumer: Consumer }
  | { kind: "refused"; cause: string };

const CONSUMER_TIMEOUT = "x-consumer-timeout";

/** The default priority. Stating it changes nothing, except that a stream refuses the consumer. */
const NO_STREAM = { "x-priority": 0 };

const STREAM_REFUSAL = /invalid arg 'x-priority'|x-priority not supported on streams/;
const IS_A_STREAM = "it is a stream, which keeps no place for a consumer that restarts, and " +
  "would show each retry to all its readers. Give the function a classic or a quorum queue";

/** Keeps a consumer on a queue through lost connections, closed channels and cancellations. */
export class Subscription {
  state: SubscriptionState = { kind: "waiting" };
  readonly #options: SubscriptionOptions;
  readonly #started = Promise.withResolvers<void>();
  readonly #cancelled = new AbortController();
  /** Each open consumer. Once it is draining, the value resolves when it has drained. */
  readonly #consumers = new Map<Consumer, Promise<void> | undefined>();
  readonly #running: Promise<void>;
  /** The consumer's arguments. */
  #arguments: Arguments = NO_STREAM;

  constructor(broker: Broker, options: SubscriptionOptions) {
    this.#options = options;
    if (options.ackTimeout && options.functionQueue?.type !== "classic") {
      this.#arguments = { ...NO_STREAM, [CONSUMER_TIMEOUT]: options.ackTimeout };
    }
    // `#run` ends by throwing, when the subscription is cancelled or the broker is closed.
    this.#running = this.#run(broker).catch(this.#started.resolve);
  }

  /** Resolves when the first attempt to consume has succeeded or failed, or on `cancel`. */
  get started(): Promise<void> {
    return this.#started.promise;
  }

  /** Resolves when no more messages will start. */
  cancel(): Promise<void> {
    this.#cancelled.abort();
    return this.#running;
  }

  /** Cancels, waits until every delivery has been settled, and closes. */
  async drain(): Promise<void> {
    await this.cancel();
    await Promise.all(this.#consumers.values());
  }

  /** Closes now. Pending acks are sent, and the broker requeues every other delivery. */
  async abandon(): Promise<void> {
    this.#cancelled.abort();
    await Promise.all([...this.#consumers.keys()].map((consumer) => consumer.close()));
  }

  async #run(broker: Broker): Promise<never> {
    const { signal } = this.#cancelled;
    while (true) {
      await retry(signal, async () => this.#attempt(await broker.session(signal)));
      await sleep(backoffDelay(0), signal);
    }
  }

  /** Resolves when a consumer has ended, or with `AGAIN` if none could begin. */
  async #attempt(session: Session): Promise<void | typeof AGAIN> {
    const { queue, log } = this.#options;
    const { signal } = this.#cancelled;
    try {
      const reason = await this.#consume(session);
      learnAckTimeout(session, queue, reason);
      // A lost connection closes its channels first, and is reported once, by the broker module.
      await sleep(0);
      if (signal.aborted || session.signal.aborted) return;
      log.warn("Consuming {queue} was interrupted: {reason}. Starting again", { queue, reason });
    } catch (error) {
      if (signal.aborted || session.signal.aborted) return AGAIN;
      const cause = STREAM_REFUSAL.test(replyText(error)) ? IS_A_STREAM : replyText(error);
      // On RabbitMQ 4.3 a classic queue refuses that argument. It has no timeout there.
      if (cause.includes(CONSUMER_TIMEOUT) && CONSUMER_TIMEOUT in this.#arguments) {
        this.#arguments = NO_STREAM;
        return await this.#attempt(session);
      }
      if (this.state.kind !== "refused" || this.state.cause !== cause) {
        log.error("Cannot consume {queue}: {cause}. Trying again until it works", { queue, cause });
      }
      this.#enter({ kind: "refused", cause });
      return AGAIN;
    }
  }

  /** Resolves with the reason when the consumer has been interrupted. */
  async #consume(session: Session): Promise<string> {
    const { queue, prefetch, functionQueue, prepare, handle, after, log } = this.#options;
    const { signal } = this.#cancelled;
    const standBy = (): void => this.#enter({ kind: "standby" });
    await unlessAborted(prepare(session), signal);
    const ordered = this.#options.ordered
      // If the type is unknown, assume quorum: that handling is safe for a classic queue too.
      ? await unlessAborted(queueTypeOf(session, functionQueue!), signal) ?? "quorum"
      : undefined;
    if (after) {
      standBy();
      await unlessAborted(after, signal);
    }
    const lock = ordered && await lockOrder(session, queue, ordered, standBy, signal);
    const consumer = await Consumer.open(session, { functionQueue, ordered }).catch(
      async (error) => {
        await lock?.release();
        throw error;
      },
    );
    const held = ordered === "quorum"
      ? new HeldQueue(consumer, functionQueue!, handle, log)
      : undefined;
    this.#consumers.set(consumer, undefined);
    // Cancel synchronously, so that no message starts while this method still awaits the broker.
    const stop = (): void => void consumer.cancel();
    signal.addEventListener("abort", stop);
    try {
      signal.throwIfAborted();
      if (held) await this.#takeOver(consumer, held);
      else {await consumer.consume(
          queue,
          prefetch,
          ordered ? handle : this.#republishIfAtRisk,
          this.#arguments,
        );}
      this.#enter({ kind: "consuming", consumer });
      const lost = lock?.lost.then(() => "the lock that keeps its order was lost");
      const interrupted = whenAborted(consumer.interrupted).then(() => consumer.interrupted.reason);
      return await unlessAborted(Promise.race([interrupted, lost ?? interrupted]), signal);
    } finally {
      signal.removeEventListener("abort", stop);
      if (this.state.kind === "consuming") this.state = { kind: "waiting" };
      await consumer.cancel();
      // Let unacked messages finish: if their queue was deleted, the broker will not redeliver
      // them.
      const drained = Promise.resolve(held?.finish()).then(() => consumer.drain())
        .then(lock?.release).then(() => void this.#consumers.delete(consumer));
      this.#consumers.set(consumer, drained);
    }
  }

  async #takeOver(consumer: Consumer, held: HeldQueue): Promise<void> {
    const { queue, prefetch, log } = this.#options;
    const { signal } = this.#cancelled;
    await held.open(this.#arguments);
    const dead = await waitForEarlierConsumers(consumer.session, held, (longest) => {
      this.#enter({ kind: "standby" });
      log.warn("{queue} still has a consumer on a node that is down. Taking over in {wait}", {
        event: "standby",
        queue,
        wait: formatDuration(longest),
      });
    }, signal);
    await held.readHeld();
    // Read the function's queue only once the held messages are fewer than the prefetch. Otherwise
    // each restart would add another prefetch to the held queue, for as long as one key is slow.
    if (consumer.inFlight >= prefetch) this.#enter({ kind: "consuming", consumer });
    await unlessAborted(consumer.fewerThan(prefetch), signal);
    signal.throwIfAborted();
    if (consumer.signal.aborted) return;
    // When a failed node returns, the broker revives its dead consumers for a moment. A higher
    // priority sends the next messages to this consumer instead, as long as its prefetch has room.
    await held.readFunctionQueue(prefetch, {
      ...this.#arguments,
      ...dead > 0 && { "x-priority": dead },
    });
  }

  /** Replaces a redelivered message with a copy if it can. Any other delivery goes to `handle`. */
  readonly #republishIfAtRisk = (delivery: Delivery): void => {
    const { functionQueue, handle } = this.#options;
    if (!functionQueue || deliveryCountOf(delivery.message) === 0) return handle(delivery);
    republish(delivery, functionQueue).then((copied) => copied ? delivery.ack() : handle(delivery));
  };

  #enter(state: SubscriptionState): void {
    this.state = state;
    this.#started.resolve();
  }
}
