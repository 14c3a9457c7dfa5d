// Whether and how fast one function takes messages from its queue.

import { Aborter } from "../async/abort.ts";
import { replyText } from "../broker/connection/connect.ts";
import type { Session } from "../broker/connection/session.ts";
import type { Consumer } from "../broker/consume/consumer.ts";
import { Subscription } from "../broker/consume/subscription.ts";
import { depthOf } from "../broker/topology/inspect.ts";
import { declareTopology } from "../broker/topology/topology.ts";
import type { Inbound } from "../dispatch/context.ts";
import { Dispatcher } from "../dispatch/dispatch.ts";
import { Reasons } from "../dispatch/reasons.ts";
import { Breaker } from "../dispatch/stages/breaker.ts";
import { RateLimiter } from "../dispatch/stages/limit.ts";
import type { Version } from "../dispatch/version.ts";
import { LocalCallQueue } from "./local_call_queue.ts";
import { ackTimeoutOf, PinnedVersion } from "./pinned_version.ts";
import { type EndpointState, stateOf } from "./state.ts";
import type { StoreDuties } from "./store_duties.ts";

/** What a `ctx.call` that is served in this host runs under, in place of a delivery's channel. */
export interface LocalScope {
  /** Aborts when calls that have not started should go through the broker after all. */
  stopping: AbortSignal;
  /**
   * For an ordered function: its consumer, and the local calls that wait behind queued messages.
   */
  consumer?: Consumer;
  localCalls?: LocalCallQueue;
  dispatch(inbound: Inbound): Promise<void>;
}

/** Opens and closes a function's consumer as `reasons` change. Nothing else does. */
export class Intake {
  readonly reasons: Reasons = new Reasons(() => this.#reconcile());
  readonly #current: () => Version;
  readonly #duties: StoreDuties;
  readonly #learnPause: (session: Session) => Promise<void> | undefined;
  readonly #breaker = new Breaker(this.reasons, () => this.#current());
  readonly #limiter = new RateLimiter(this.reasons);
  readonly #draining = new AbortController();
  readonly #dispatcher: Dispatcher;
  readonly #localCalls = new LocalCallQueue(() => this.#readyCount(), this.#draining.signal);
  /** The open subscription, and the closed ones that still have work to finish. */
  readonly #subscriptions = new Set<Subscription>();
  #open?: { subscription: Subscription; prefetch: number };
  #pinned: PinnedVersion;
  /**
   * Set while calls may be served in this host: the queue is declared, and the hosts agree on the
   * store.
   */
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
    this.#dispatcher = new Dispatcher(
      current,
      this.#breaker,
      this.#limiter,
      this.#draining.signal,
    );
    this.#pinned = new PinnedVersion(current);
    this.#reconcile();
  }

  get state(): EndpointState {
    return stateOf(this.reasons, this.#open?.subscription.state, this.#breaker.isTripped);
  }

  get isIdle(): boolean {
    return this.#dispatcher.isIdle;
  }

  /** Undefined if a call cannot be served in this host now. */
  get localScope(): LocalScope | undefined {
    const { reasons } = this;
    // A local call must not take a token ahead of the queued messages. A stopping host is exempt,
    // since it will not consume those messages.
    if (!this.#local || (reasons.has("throttled") && !reasons.has("stopping"))) return undefined;
    // A run outlasts its message, and answers through the broker.
    if (this.state.kind === "failing" || this.#current().settings.workflow) return undefined;
    const version = this.#pinned.get;
    const scope: LocalScope = {
      stopping: this.#local.signal,
      dispatch: (inbound) => this.#dispatcher.dispatch(inbound, version),
    };
    if (!version().settings.ordered) return scope;
    const consumer = this.#retained?.consumer ?? this.#consumer;
    if (!consumer || consumer.interrupted.aborted) return undefined;
    return { ...scope, consumer, localCalls: this.#localCalls };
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
    const changed = this.#pinned.isOutdated;
    if (changed) this.#pinned = new PinnedVersion(this.#current);
    if (changed || this.state.kind === "failing") this.#restart();
    if (changed) this.#limiter.reset();
    this.#breaker.update();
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

  /** Closes the channels, so that the broker requeues every unacked message. */
  async abandon(): Promise<void> {
    await Promise.all([...this.#subscriptions].map((subscription) => subscription.abandon()));
  }

  /** Declares the topology and checks the store while there is no subscription to do that. */
  async prepareIfClosed(session: Session): Promise<void> {
    if (!this.#open) await this.#prepare(session, this.#current());
  }

  async #readyCount(): Promise<number> {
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
    if (!reasons.hasOnly("throttled", "stopping")) this.#endLocalScope();
    const { concurrency } = this.#pinned.get().settings;
    const prefetch = reasons.isEmpty ? Math.min(reasons.prefetch, concurrency) : undefined;
    if (prefetch === this.#open?.prefetch) return;
    this.#close();
    if (prefetch) this.#open = { subscription: this.#subscribe(prefetch), prefetch };
  }

  #subscribe(prefetch: number): Subscription {
    const version = this.#pinned.get;
    const { host, settings, topology: { queue: functionQueue }, log } = version();
    const waits = settings.ordered && this.#subscriptions.size > 0;
    const subscription: Subscription = new Subscription(host.broker, {
      queue: functionQueue.name,
      functionQueue,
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
        if (isOpen()) this.#local ??= new Aborter();
      },
      handle: (delivery) => {
        this.#dispatcher.dispatch(delivery, version);
        this.#localCalls.delivered();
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
      if (settings.usesStore) {
        await this.#duties.checkSameStore(session, version, () => this.#restart());
      }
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
