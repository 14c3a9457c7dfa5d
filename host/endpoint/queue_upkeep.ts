// What one function's queues and bindings need apart from a consumer. upkeep.ts says when.

import pLimit from "p-limit";
import type { QueueType } from "../api/config.ts";
import type { Lender } from "../broker/connection/channel_pool.ts";
import type { Session } from "../broker/connection/session.ts";
import { transfer } from "../broker/consume/transfer.ts";
import { depthOf, exists } from "../broker/topology/inspect.ts";
import type { KeepAlive } from "../broker/topology/keep_alive/mod.ts";
import { heldQueue } from "../broker/topology/names.ts";
import {
  bind,
  deadQueueTypeOf,
  declareDeadQueue,
  declareExchanges,
  deleteOwnQueue,
  queueTypeOf,
  type Topology,
  unbindRemoved,
} from "../broker/topology/topology.ts";
import type { Version } from "../dispatch/version.ts";
import type { Intake } from "./intake.ts";
import { isConsuming } from "./state.ts";

/** What all functions share in one round of upkeep. */
export interface Round {
  session: Session;
  channels: Lender;
  keepAlive: KeepAlive;
}

export class QueueUpkeep {
  readonly #current: () => Version;
  readonly #intake: Intake;
  /** A binding that an edit removes must not be made again by a round that began before it. */
  readonly #bindings = pLimit(1);
  readonly #transfers = pLimit(1);
  /** Queues of Warren's own that an earlier version read. Retries may still arrive in them. */
  readonly #former = new Map<string, QueueType>();
  /** Asking the broker for a queue's type leaves an error in its log, so that is done once. */
  readonly #types = new WeakMap<Session, Map<string, QueueType>>();
  /** An earlier run may have had `orderBy`. */
  #mayHaveHeldQueue = true;

  constructor(current: () => Version, intake: Intake) {
    this.#current = current;
    this.#intake = intake;
  }

  /** Call when the current version has taken the place of `before`. */
  async succeed(session: Session, before: Version): Promise<void> {
    const { topology: { queue }, settings: { broadcast, ordered } } = before;
    const { topology } = this.#current();
    this.#mayHaveHeldQueue ||= ordered;
    if (broadcast) {
      if (ordered) this.#former.set(heldQueue(queue.name), "quorum");
      this.#former.set(queue.name, queue.type!);
    }
    for (const name of queuesOf(topology)) this.#former.delete(name);
    await this.#bindings(() => unbindRemoved(session, before.topology, this.#current().topology));
    // What this leaves behind, the next round moves.
    this.#intake.cancelled().then(() => this.#emptyFormer(session)).catch(() => {});
  }

  /** Keeps the function's queue alive, and its schedule going, while it is not consumed. */
  async standIn({ session, channels, keepAlive }: Round): Promise<void> {
    const { topology: { queue }, settings: { ordered } } = this.#current();
    const { kind } = this.#intake.state;
    // An ordered function that serves may have to finish a long call before it reads its queue.
    const unread = ["paused", "throttled", "failing"].includes(kind) ||
      (ordered && isConsuming(this.#intake.state) &&
        (await depthOf(channels, queue.name))?.consumerCount === 0);
    if (!unread) return;
    await this.#intake.prepareIfClosed(session).catch(() => {});
    const type = await this.#typeOf(session, queue.name, () => queueTypeOf(session, queue));
    if (!await keepAlive.renew(channels, queue.name, type)) this.#forgetType(session, queue.name);
    if (type === "quorum" && (ordered || this.#mayHaveHeldQueue)) {
      this.#mayHaveHeldQueue = await keepAlive.renew(channels, heldQueue(queue.name), type);
    }
  }

  async keepDeadQueue({ session, channels, keepAlive }: Round): Promise<void> {
    const { topology } = this.#current();
    const type = await this.#typeOf(
      session,
      topology.dead,
      () => deadQueueTypeOf(session, topology),
    );
    if (await keepAlive.hold(channels, topology.dead, type)) return;
    this.#forgetType(session, topology.dead);
    // In any other state, the function declares it before it next consumes.
    if (isConsuming(this.#intake.state)) await declareDeadQueue(session, topology);
  }

  /** `deleted` names the exchanges that are known to have lost their bindings. */
  rebind({ session, channels }: Round, deleted: ReadonlySet<string>): Promise<void> {
    return this.#bindings(async () => {
      const { topology, host, log } = this.#current();
      const lost = deleted.intersection(new Set(topology.bindings.map((it) => it.exchange.name)));
      if (lost.size > 0) await declareExchanges(session, topology, host.exchanges());
      await bind(channels, topology);
      for (const exchange of lost) {
        log.warn(
          "The exchange {exchange} was deleted. Bound to it again. What was sent meanwhile is lost",
          { event: "rebound", exchange },
        );
      }
    });
  }

  /** Sends on what waits in queues that the function no longer reads. */
  async collectLeftovers({ session, channels, keepAlive }: Round): Promise<void> {
    const { topology: { queue }, settings: { ordered } } = this.#current();
    for (const [name, type] of this.#former) {
      if (!await keepAlive.renew(channels, name, type)) this.#former.delete(name);
    }
    await this.#emptyFormer(session);
    if (ordered || !this.#mayHaveHeldQueue || !isConsuming(this.#intake.state)) return;
    const held = heldQueue(queue.name);
    this.#mayHaveHeldQueue = queue.type !== "classic" && await exists(channels, held);
    if (this.#mayHaveHeldQueue) await transfer(session, held, queue);
  }

  /** For a host that is going: no one will ever read its copy of a broadcast. */
  async leave(session: Session): Promise<void> {
    await this.#emptyFormer(session).catch(() => {});
    const { settings, topology, log } = this.#current();
    const queues = [...this.#former.keys(), ...settings.broadcast ? queuesOf(topology) : []];
    const counts = queues.map((queue) => deleteOwnQueue(session, queue).catch(() => 0));
    const count = (await Promise.all(counts)).reduce((sum, each) => sum + each, 0);
    if (count === 0) return;
    log.warn("Discarded this host's backlog of the broadcast: {count}", {
      event: "discarded",
      count,
    });
  }

  #emptyFormer(session: Session): Promise<void> {
    return this.#transfers(async () => {
      for (const from of this.#former.keys()) {
        const { topology: { queue }, log } = this.#current();
        const count = await transfer(session, from, queue);
        if (count === 0) continue;
        log.info("Moved the backlog of {from} to {queue}: {count}", {
          event: "moved",
          from,
          queue: queue.name,
          count,
        });
      }
    });
  }

  /** One of unknown type counts as classic, since a consumer would end an auto-delete queue. */
  async #typeOf(
    session: Session,
    queue: string,
    ask: () => Promise<QueueType | undefined>,
  ): Promise<QueueType> {
    const types = this.#types.get(session) ?? new Map<string, QueueType>();
    this.#types.set(session, types);
    const type = types.get(queue) ?? await ask() ?? "classic";
    types.set(queue, type);
    return type;
  }

  #forgetType(session: Session, queue: string): void {
    this.#types.get(session)?.delete(queue);
  }
}

function queuesOf({ queue }: Topology): string[] {
  return [heldQueue(queue.name), queue.name];
}
