import type { Logger } from "@logtape/logtape";
import { unlessAborted } from "../async/abort.ts";
import { backoffDelay } from "../async/retry.ts";
import { sleep } from "../async/sleep.ts";
import type { Broker } from "./broker.ts";
import { replyText } from "./connect.ts";
import { Consumer, type Delivery } from "./consumer.ts";
import { lock } from "./order_lock.ts";
import type { Session } from "./session.ts";

export interface Plan {
  queue: string;
  prefetch: number;
  /** One consumer at a time, of all hosts, and nothing goes back out of its order. */
  ordered?: boolean;
  /** It stands by until this resolves, which may take as long as a call. */
  after?: Promise<unknown>;
  /** Declares what the queue needs. It runs before every attempt to consume. */
  prepare(session: Session): Promise<void>;
  handle(delivery: Delivery): void;
  log: Logger;
}

export type SubscriptionState =
  | { kind: "waiting" }
  | { kind: "standby" }
  | { kind: "consuming" }
  | { kind: "refused"; cause: string };

/** Keeps a consumer on a queue through lost connections, closed channels and cancellations. */
export class Subscription {
  state: SubscriptionState = { kind: "waiting" };
  /** Resolves when the first attempt to consume has succeeded or failed, or on `cancel`. */
  readonly started: Promise<void>;
  readonly #plan: Plan;
  readonly #cancelled = new AbortController();
  readonly #consumers = new Set<Consumer>();
  readonly #drains = new Set<Promise<void>>();
  readonly #running: Promise<void>;

  constructor(broker: Broker, plan: Plan) {
    this.#plan = plan;
    let started!: () => void;
    this.started = new Promise((resolve) => started = resolve);
    this.#running = this.#run(broker, started).finally(started);
  }

  /** Resolves when no more deliveries will come. */
  cancel(): Promise<void> {
    this.#cancelled.abort();
    return this.#running;
  }

  /** Cancels, waits until every delivery has been settled, and closes. */
  async drain(): Promise<void> {
    await this.cancel();
    await Promise.all(this.#drains);
  }

  /** Closes now. Acks that are due go out, and the broker takes back the rest. */
  async abandon(): Promise<void> {
    this.#cancelled.abort();
    await Promise.all([...this.#consumers].map((consumer) => consumer.close()));
  }

  async #run(broker: Broker, started: () => void): Promise<void> {
    const { signal } = this.#cancelled;
    const { queue, log } = this.#plan;
    for (let failures = 0; !signal.aborted; await sleep(backoffDelay(failures), signal)) {
      const session = await broker.session(signal).catch(() => undefined);
      if (!session) return;
      try {
        const reason = await this.#consume(session, started);
        failures = 0;
        // A lost connection closes its channels first, and is reported once, by the broker module.
        await sleep(0);
        if (session.signal.aborted) continue;
        log.warn("Consuming {queue} was interrupted: {reason}. Starting again", { queue, reason });
      } catch (error) {
        if (signal.aborted || session.signal.aborted) continue;
        const cause = replyText(error);
        if (this.state.kind !== "refused" || this.state.cause !== cause) {
          log.error("Cannot consume {queue}: {cause}. Trying again until it works", {
            queue,
            cause,
          });
        }
        this.state = { kind: "refused", cause };
        failures++;
        started();
      }
    }
  }

  /** Resolves with the reason when the broker ends it. */
  async #consume(session: Session, started: () => void): Promise<string> {
    const { queue, prefetch, prepare, handle, ordered, after } = this.#plan;
    const { signal } = this.#cancelled;
    await unlessAborted(prepare(session), signal);
    const standBy = (): void => {
      this.state = { kind: "standby" };
      started();
    };
    if (after) {
      standBy();
      await unlessAborted(after, signal);
    }
    const held = ordered ? await lock(session, queue, standBy, signal) : undefined;
    const consumer = await Consumer.open(session, ordered).catch(async (error) => {
      await held?.release();
      throw error;
    });
    this.#consumers.add(consumer);
    try {
      signal.throwIfAborted();
      await consumer.consume(queue, prefetch, handle);
      this.state = { kind: "consuming" };
      started();
      return await unlessAborted(
        Promise.race([
          consumer.interrupted,
          ...held ? [held.lost.then(() => "the lock that keeps its order was lost")] : [],
        ]),
        signal,
      );
    } finally {
      if (this.state.kind === "consuming") this.state = { kind: "waiting" };
      await consumer.cancel();
      // What is in hand may finish: if its queue was deleted, the broker will not send it again.
      const drained = consumer.drain().then(held?.release).then(() => {
        this.#consumers.delete(consumer);
        this.#drains.delete(drained);
      });
      this.#drains.add(drained);
    }
  }
}
