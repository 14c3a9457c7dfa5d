// Whether and how fast one function takes messages from its queue.

import { sleep } from "../async/sleep.ts";
import { replyText } from "../broker/connect.ts";
import { statedLimit } from "../broker/delivery_limit.ts";
import type { Session } from "../broker/session.ts";
import { Subscription } from "../broker/subscription.ts";
import { declareTopology, putOffExpiry } from "../broker/topology.ts";
import type { Flow } from "./case.ts";
import { dispatch } from "./dispatch.ts";
import { Batcher } from "./flow/batching.ts";
import { Lanes } from "./flow/ordering.ts";
import { RateLimiter } from "./flow/rate_limit.ts";
import type { StoreDuties } from "./flow/store_duties.ts";
import { Turnstile } from "./turnstile.ts";
import type { Version } from "./version.ts";

export type IntakeState =
  | { kind: "serving" }
  /** For the broker. */
  | { kind: "waiting" }
  /** Another host has the ordered queue, or this one is finishing what an earlier consumer took. */
  | { kind: "standby" }
  /** For the rate limit's next token. */
  | { kind: "throttled" }
  /** Its messages stay in the queue. */
  | { kind: "failing"; cause: string };

type Position =
  | { kind: "open"; subscription: Subscription; narrowed: boolean }
  | { kind: "throttled" }
  | { kind: "shut"; cause: string };

/** Whether a subscription that was made for one version can go on for another. */
export function sameIntake(one: Version, other: Version): boolean {
  const traits = ({ topology, settings }: Version): string =>
    JSON.stringify([
      topology.queue.name,
      settings.concurrency,
      settings.ordered,
      settings.usesStore,
      settings.idempotency?.computed,
      settings.rateLimit,
    ]);
  return traits(one) === traits(other);
}

export class Intake {
  readonly #current: () => Version;
  readonly #duties: StoreDuties;
  /** The open one, and those that still have work to finish. */
  readonly #subscriptions = new Set<Subscription>();
  readonly #flow: Flow = {
    lanes: new Lanes(),
    batcher: new Batcher(),
    limiter: new RateLimiter({
      narrow: (...how) => this.#narrow(...how),
      widen: () => this.#widen(),
    }),
  };
  readonly #turnstile = new Turnstile(() => this.#current().settings.concurrency);
  #room = 0;
  /** When the queue's expiry was last put off, by `performance.now()`. */
  #used = 0;
  #position: Position = { kind: "shut", cause: "It has not started" };

  constructor(current: () => Version, duties: StoreDuties) {
    this.#current = current;
    this.#duties = duties;
  }

  get isShut(): boolean {
    return this.#position.kind === "shut";
  }

  get state(): IntakeState {
    const position = this.#position;
    if (position.kind === "shut") return { kind: "failing", cause: position.cause };
    if (position.kind === "throttled") return position;
    const { state } = position.subscription;
    if (state.kind === "refused") return { kind: "failing", cause: state.cause };
    return { kind: state.kind === "consuming" ? "serving" : state.kind };
  }

  /** Resolves when the latest attempt to consume has succeeded or failed. */
  async started(): Promise<void> {
    if (this.#position.kind === "open") await this.#position.subscription.started;
  }

  /** Consumes for the current version, in place of any earlier subscription. */
  open(prefetch: number = Infinity): void {
    let version = this.#current();
    const { host, topology, settings, log } = version;
    // After a change that needs another subscription, what still arrives here keeps to the old.
    let checked = version;
    const current = (): Version => {
      const latest = this.#current();
      if (latest !== checked && sameIntake(checked = latest, version)) version = latest;
      return version;
    };
    const waits = settings.ordered && this.#subscriptions.size > 0;
    // A quorum queue keeps its order only if a consumer takes all that the last one gave back.
    const room = this.#room = Math.max(settings.concurrency, settings.ordered ? this.#room : 0);
    const earlier = this.#close();
    const subscription = new Subscription(host.broker, {
      queue: topology.queue.name,
      prefetch: Math.min(prefetch, room),
      ordered: settings.ordered,
      after: waits ? earlier : undefined,
      prepare: async (session) => {
        await this.#prepare(session, current());
        if (!settings.ordered) return;
        this.#flow.deliveryLimit = await statedLimit(session, topology.queue.name);
      },
      handle: (delivery) =>
        this.#turnstile.enter(delivery, () => dispatch(delivery, current, this.#flow)),
      log,
    });
    this.#subscriptions.add(subscription);
    this.#position = { kind: "open", subscription, narrowed: prefetch < settings.concurrency };
  }

  /** Resolves when no more deliveries will come. */
  async shut(cause: string): Promise<void> {
    this.#close();
    this.#position = { kind: "shut", cause };
    await Promise.all([...this.#subscriptions].map((subscription) => subscription.cancel()));
  }

  /** Resolves when every delivery has been settled. */
  async drain(): Promise<void> {
    await this.#close();
  }

  /** Gives the broker back whatever has not finished. */
  async abandon(): Promise<void> {
    await Promise.all([...this.#subscriptions].map((subscription) => subscription.abandon()));
  }

  /** Does, while there is no consumer, what one would: keeps the queue and the schedule alive. */
  async tend(session: Session): Promise<void> {
    if (!["throttled", "failing"].includes(this.state.kind)) return;
    const version = this.#current();
    // An open subscription keeps trying by itself.
    if (this.#position.kind !== "open") await this.#prepare(session, version).catch(() => {});
    const { name, arguments: { "x-expires": expiry } } = version.topology.queue;
    // Seldom, since it counts as a delivery.
    if (!version.settings.broadcast || performance.now() - this.#used < Number(expiry) / 4) return;
    await putOffExpiry(session, name, version.settings.ordered ? this.#room : 1);
    this.#used = performance.now();
  }

  async #prepare(session: Session, version: Version): Promise<void> {
    const { host, topology, settings, file } = version;
    try {
      await declareTopology(session, topology, host.exchanges());
      if (settings.usesStore) await this.#duties.agree(session, version, () => this.#reopen());
    } catch (error) {
      throw new Error(`${file}: ${replyText(error)}`);
    }
  }

  #close(): Promise<unknown> {
    return Promise.all([...this.#subscriptions].map(async (subscription) => {
      await subscription.drain();
      this.#subscriptions.delete(subscription);
    }));
  }

  async #narrow(prefetch: number, rest: number): Promise<void> {
    if (this.#position.kind !== "open") return;
    this.#close();
    const throttled: Position = this.#position = { kind: "throttled" };
    // In steps, since a timer cannot wait for longer than 24 days.
    for (const end = Date.now() + rest; this.#position === throttled;) {
      if (Date.now() >= end) return this.open(prefetch);
      await sleep(Math.min(60_000, end - Date.now()));
    }
  }

  #reopen(): void {
    if (this.#position.kind === "open") this.open();
  }

  #widen(): void {
    if (this.#position.kind === "open" && this.#position.narrowed) this.open();
  }
}
