// Whether and how fast one function takes messages from its queue.

import { replyText } from "../broker/connection/connect.ts";
import type { Session } from "../broker/connection/session.ts";
import type { Consumer } from "../broker/consume/consumer.ts";
import { Subscription } from "../broker/consume/subscription.ts";
import { depthOf } from "../broker/topology/inspect.ts";
import { declareTopology } from "../broker/topology/topology.ts";
import type { Settings } from "../config/settings.ts";
import type { Source } from "../dispatch/context.ts";
import { Dispatcher } from "../dispatch/dispatch.ts";
import { Reasons } from "../dispatch/reasons.ts";
import { RateLimiter } from "../dispatch/stages/limit.ts";
import type { Version } from "../dispatch/version.ts";
import { Backlog } from "./backlog.ts";
import type { StoreDuties } from "./store_duties.ts";

export type IntakeState =
  | { kind: "serving" | "paused" | "stopped" }
  /** For the broker. */
  | { kind: "waiting" }
  /** Another host has the ordered queue, or this one is finishing what an earlier consumer took. */
  | { kind: "standby" }
  /** For the rate limit's next token. */
  | { kind: "throttled" }
  /** Its messages stay in the queue. */
  | { kind: "failing"; cause: string };

/** What a `ctx.call` that is served in this host runs under, in place of a delivery's channel. */
export interface LocalScope {
  /** Aborts when calls that have not started should go through the broker after all. */
  stopping: AbortSignal;
  /** For an ordered function: the consumer that has the queue, and the calls that wait behind it. */
  consumer?: Consumer;
  backlog?: Backlog;
  dispatch(source: Source): Promise<void>;
}

/** What a subscription depends on. It can go on for another version that has the same. */
function traitsOf({ topology, settings }: Version): string {
  const { concurrency, ordered, usesStore, idempotency, rateLimit, timeout } = settings;
  const queue = topology.queue.name;
  const ackTimeout = ackTimeoutOf({ ordered, concurrency, timeout });
  return JSON.stringify([
    queue,
    concurrency,
    ordered,
    usesStore,
    idempotency?.computed,
    rateLimit,
    ackTimeout,
  ]);
}

/**
 * Half an hour for waiting, and time for two runs of the message and of those before it. It is
 * rounded up to a power of two, so that most edits of `timeout` need no new consumer.
 */
function ackTimeoutOf(settings: Pick<Settings, "ordered" | "concurrency" | "timeout">): number {
  const needed = 30 * 60_000 + 2 * settings.timeout * (settings.ordered ? settings.concurrency : 1);
  return Math.min(2 ** Math.ceil(Math.log2(needed)), 2 ** 31 - 1);
}

/** The only part that opens and closes a function's consumer. It does so as `reasons` say. */
export class Intake {
  readonly reasons: Reasons = new Reasons(() => this.#reconcile());
  readonly #current: () => Version;
  readonly #duties: StoreDuties;
  readonly #learnPause: (session: Session) => Promise<void> | undefined;
  readonly #limiter = new RateLimiter(this.reasons);
  readonly #draining = new AbortController();
  readonly #dispatcher: Dispatcher;
  readonly #backlog = new Backlog(() => this.#ready(), this.#draining.signal);
  /** The open one, and those that still have work to finish. */
  readonly #subscriptions = new Set<Subscription>();
  #open?: { subscription: Subscription; prefetch: number };
  /** The latest version, or the last one with the traits that the subscriptions were made for. */
  #pinned: { traits: string; version(): Version };
  /** Set once the queue is declared and the store agreed on, until that may no longer hold. */
  #local?: AbortController;
  /** While the host stops, an ordered function's consumer is kept for the calls of others. */
  #retained?: { consumer: Consumer; release(): void };

  /** `learnPause` runs before each attempt to consume, and may add the reason "paused". */
  constructor(
    current: () => Version,
    duties: StoreDuties,
    learnPause: (session: Session) => Promise<void> | undefined,
  ) {
    this.#learnPause = learnPause;
    this.#current = current;
    this.#duties = duties;
    const concurrency = (): number => current().settings.concurrency;
    this.#dispatcher = new Dispatcher(concurrency, this.#limiter, this.#draining.signal);
    this.#pinned = this.#pin();
    this.#reconcile();
  }

  get state(): IntakeState {
    const { reasons } = this;
    if (reasons.has("stopping") || reasons.has("stopped")) return { kind: "stopped" };
    if (reasons.has("paused")) return { kind: "paused" };
    if (reasons.has("no_worker")) return { kind: "failing", cause: reasons.causeOf("no_worker")! };
    if (!this.#open) return { kind: "throttled" };
    const { state } = this.#open.subscription;
    if (state.kind === "refused") return { kind: "failing", cause: state.cause };
    return { kind: state.kind === "consuming" ? "serving" : state.kind };
  }

  get isIdle(): boolean {
    return this.#dispatcher.isIdle;
  }

  /** Undefined if a call cannot be served in this host now. */
  get localScope(): LocalScope | undefined {
    const { reasons } = this;
    // A throttled function's tokens are owed to the messages in its queue, while it consumes that.
    if (!this.#local || (reasons.has("throttled") && !reasons.has("stopping"))) return undefined;
    if (this.state.kind === "failing") return undefined;
    const { version } = this.#pinned;
    const scope: LocalScope = {
      stopping: this.#local.signal,
      dispatch: (source) => this.#dispatcher.dispatch(source, version),
    };
    if (!version().settings.ordered) return scope;
    const consumer = this.#retained?.consumer ?? this.#consumer;
    if (!consumer || consumer.interrupted.aborted) return undefined;
    return { ...scope, consumer, backlog: this.#backlog };
  }

  get #consumer(): Consumer | undefined {
    const state = this.#open?.subscription.state;
    return state?.kind === "consuming" ? state.consumer : undefined;
  }

  /** Resolves when the latest attempt to consume has succeeded or failed. */
  async started(): Promise<void> {
    await this.#open?.subscription.started;
  }

  /** Resolves when no closed subscription will start another message. */
  async cancelled(): Promise<void> {
    const closed = [...this.#subscriptions].filter((one) => one !== this.#open?.subscription);
    await Promise.all(closed.map((subscription) => subscription.cancel()));
  }

  /** Call for each new version. */
  update(): void {
    const changed = traitsOf(this.#current()) !== this.#pinned.traits;
    if (changed) this.#pinned = this.#pin();
    if (changed || this.state.kind === "failing") this.#restart();
    if (changed) this.#limiter.reset();
  }

  /** Takes no more from the queue, but still serves the calls of this host's other functions. */
  stopConsuming(): void {
    const consumer = this.#current().settings.ordered ? this.#consumer : undefined;
    this.#retained ??= consumer && { consumer, release: consumer.retain() };
    this.reasons.add("stopping");
    this.#draining.abort();
  }

  /** Starts nothing more. */
  stop(): void {
    this.reasons.add("stopped");
    this.#limiter.reset();
    this.#retained?.release();
  }

  /** Call after `stop`. Resolves when every message has been settled. */
  async drain(): Promise<void> {
    await Promise.all([this.#drainSubscriptions(), this.#dispatcher.idle()]);
  }

  /** Gives the broker back whatever has not finished. */
  async abandon(): Promise<void> {
    await Promise.all([...this.#subscriptions].map((subscription) => subscription.abandon()));
  }

  /** Keeps the topology and the schedule in place. An open subscription does that by itself. */
  async prepareIfClosed(session: Session): Promise<void> {
    if (!this.#open) await this.#prepare(session, this.#current());
  }

  /** After a change that needs another subscription, what still arrives keeps to the old version. */
  #pin(): { traits: string; version(): Version } {
    let version = this.#current();
    let checked = version;
    const traits = traitsOf(version);
    return {
      traits,
      version: () => {
        const latest = this.#current();
        if (latest !== checked && traitsOf(checked = latest) === traits) version = latest;
        return version;
      },
    };
  }

  async #ready(): Promise<number> {
    const { host, topology } = this.#current();
    const depth = await depthOf(await host.broker.session(), topology.queue.name);
    return depth?.messageCount ?? 0;
  }

  #restart(): void {
    this.#endLocalScope();
    this.#close();
    this.#reconcile();
  }

  #reconcile(): void {
    const { reasons } = this;
    if (!reasons.noneBut("throttled", "stopping")) this.#endLocalScope();
    const { concurrency } = this.#pinned.version().settings;
    const prefetch = reasons.noneBut() ? Math.min(reasons.prefetch, concurrency) : undefined;
    if (prefetch === this.#open?.prefetch) return;
    this.#close();
    if (prefetch) this.#open = { subscription: this.#subscribe(prefetch), prefetch };
  }

  #subscribe(prefetch: number): Subscription {
    const { version } = this.#pinned;
    const { host, settings, topology: { queue: source }, log } = version();
    const waits = settings.ordered && this.#subscriptions.size > 0;
    const subscription: Subscription = new Subscription(host.broker, {
      queue: source.name,
      source,
      ordered: settings.ordered,
      ackTimeout: ackTimeoutOf(settings),
      log,
      prefetch,
      after: waits ? this.#drainSubscriptions() : undefined,
      prepare: async (session) => {
        const isOpen = (): boolean => this.#open?.subscription === subscription;
        await this.#prepare(session, version()).catch((error) => {
          if (isOpen()) this.#endLocalScope();
          throw error;
        });
        if (isOpen()) this.#local ??= new AbortController();
      },
      handle: (delivery) => {
        this.#dispatcher.dispatch(delivery, version);
        this.#backlog.delivered();
      },
    });
    this.#subscriptions.add(subscription);
    return subscription;
  }

  async #prepare(session: Session, version: Version): Promise<void> {
    const { host, topology, settings, file } = version;
    try {
      await declareTopology(session, topology, host.exchanges());
      await this.#learnPause(session);
      if (settings.usesStore) await this.#duties.agree(session, version, () => this.#restart());
    } catch (error) {
      throw new Error(`${file}: ${replyText(error)}`);
    }
  }

  #close(): void {
    this.#open = undefined;
    this.#drainSubscriptions();
  }

  #drainSubscriptions(): Promise<unknown> {
    return Promise.all([...this.#subscriptions].map(async (subscription) => {
      await subscription.drain();
      this.#subscriptions.delete(subscription);
    }));
  }

  #endLocalScope(): void {
    this.#local?.abort();
    this.#local = undefined;
  }
}
