// An `expires` policy deletes a queue that goes unused, with its messages, and AMQP does not show
// policies. Publishing does not count as use. For a classic queue, a passive declaration does. A
// quorum queue counts only a basic.get or a consumer, and each message that those requeue comes
// nearer to its delivery limit. So a quorum queue gets a consumer that has no credit.

import { getLogger } from "@logtape/logtape";
import pLimit from "p-limit";
import type { QueueType } from "../../../api/config.ts";
import type { Lender } from "../../connection/channel_pool.ts";
import { replyText } from "../../connection/connect.ts";
import type { Session } from "../../connection/session.ts";
import { exists, presenceOf } from "../inspect.ts";
import { IdleChannel, type IdleConsumers } from "./idle_consumers.ts";
import { IdleLinks } from "./idle_links.ts";

const log = getLogger(["warren", "broker"]);

/** Asks the broker for a queue's type. Undefined if the queue is missing or the broker does not tell. */
type AskType = () => Promise<QueueType | undefined>;

/** Asking for a type can leave an error in the broker's log, so an answer is kept this many ms. */
const TYPE_KEPT = 3_600_000;

/** Keeps queues from expiring, for as long as one session lasts. */
export class KeepAlive {
  readonly #session: Session;
  readonly #inTurn = pLimit(1);
  #consumers?: IdleConsumers;
  /** The queues that `hold` has been called for since the last `releaseOthers`, and before it. */
  #held = new Set<string>();
  #heldBefore = new Set<string>();
  #used = false;
  /** Set when consumers cannot be had at all, so that not every queue tries in the same round. */
  #unavailable?: unknown;
  readonly #types = new Map<string, { type?: QueueType; at: number }>();
  readonly #reported = new Set<string>();

  constructor(session: Session) {
    this.#session = session;
    session.signal.addEventListener("abort", () => this.#consumers?.close());
  }

  /**
   * For a queue of Warren's own. A quorum queue keeps its consumer, because each one that comes and
   * goes adds to a log that the queue cannot shorten while it has a message. False if it is missing.
   */
  async hold(channels: Lender, queue: string, type: QueueType | AskType): Promise<boolean> {
    this.#held.add(queue);
    if (this.#consumers?.has(queue)) return true;
    return await this.#use(channels, queue, type, (consumers) => consumers.add(queue));
  }

  /** For a function's queue, where a lasting consumer would be in others' way. False if missing. */
  renew(channels: Lender, queue: string, type: QueueType | AskType): Promise<boolean> {
    return this.#use(channels, queue, type, async (consumers) => {
      await consumers.add(queue);
      await consumers.remove(queue);
    });
  }

  /** Calls `ask` only if there is no recent answer. */
  async typeOf(queue: string, ask: AskType): Promise<QueueType | undefined> {
    const at = performance.now();
    const known = this.#types.get(queue);
    if (known && at - known.at < TYPE_KEPT) return known.type;
    const type = await ask();
    if (type || await exists(this.#session, queue)) this.#types.set(queue, { type, at });
    return type;
  }

  /** Ends a round: lets go of the queues that were not held in it. */
  releaseOthers(): Promise<void> {
    const [others, unused] = [this.#heldBefore.difference(this.#held), !this.#used];
    [this.#heldBefore, this.#held] = [this.#held, new Set()];
    this.#used = false;
    this.#unavailable = undefined;
    return this.#inTurn(async () => {
      const consumers = this.#consumers;
      if (!consumers || consumers.ended) return;
      for (const queue of others) await consumers.remove(queue);
      if (unused && ![...this.#heldBefore].some((queue) => consumers.has(queue))) consumers.close();
    });
  }

  async #use(
    channels: Lender,
    queue: string,
    known: QueueType | AskType,
    consume: (consumers: IdleConsumers) => Promise<void>,
  ): Promise<boolean> {
    const presence = await presenceOf(channels, queue);
    if (presence === "missing") this.#types.delete(queue);
    // A broker that is not RabbitMQ would ignore the lack of credit, and deliver.
    if (presence !== "up" || !this.#session.isRabbitMq) return presence !== "missing";
    const type = typeof known === "string" ? known : await this.typeOf(queue, known);
    // A consumer that comes and goes would delete a classic queue that is auto-delete.
    if (!type) {
      this.#report(queue, `the broker does not tell the type of ${queue}. Set config.queue.type`);
    }
    if (type !== "quorum") return true;
    this.#used = true;
    const attempt = async (): Promise<void> => {
      const consumers = await this.#open();
      if (!consumers.has(queue)) await consume(consumers);
    };
    // Try twice: another queue's refusal or deletion may have just closed the shared consumers.
    try {
      await this.#inTurn(() => attempt().catch(attempt));
    } catch (error) {
      if (!await exists(channels, queue)) return false;
      this.#report(queue, replyText(error));
    }
    return true;
  }

  async #open(): Promise<IdleConsumers> {
    const session = this.#session;
    if (this.#consumers && !this.#consumers.ended) return this.#consumers;
    if (this.#unavailable) throw this.#unavailable;
    session.signal.throwIfAborted();
    try {
      this.#consumers = await (session.isAtLeast(4, 0)
        ? IdleLinks.open(session.address)
        : IdleChannel.open(session));
    } catch (error) {
      throw this.#unavailable = error;
    }
    if (session.signal.aborted) this.#consumers.close();
    return this.#consumers;
  }

  #report(queue: string, cause: string): void {
    if (this.#session.signal.aborted || this.#reported.has(cause)) return;
    this.#reported.add(cause);
    log.warn("Cannot keep {queue} from expiring, if a policy says that it does: {cause}", {
      queue,
      cause,
    });
  }
}
