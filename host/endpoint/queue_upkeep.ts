// Maintenance of one function's queues, apart from consuming them. upkeep.ts schedules it.

import pLimit from "p-limit";
import type { QueueType } from "../api/config.ts";
import type { Lender } from "../broker/connection/channel_pool.ts";
import type { Session } from "../broker/connection/session.ts";
import { transfer } from "../broker/consume/transfer.ts";
import { OverflowKeepAlive } from "../broker/dead/overflow_queue.ts";
import { depthOf, exists } from "../broker/topology/inspect.ts";
import type { KeepAlive } from "../broker/topology/keep_alive/mod.ts";
import { heldQueue } from "../broker/topology/names.ts";
import {
  deadQueueTypeOf,
  declareDeadQueue,
  deleteOwnQueue,
  queueTypeOf,
  type Topology,
  unbindRemoved,
} from "../broker/topology/topology.ts";
import type { Version } from "../dispatch/version.ts";
import { Bindings } from "./bindings.ts";
import type { Intake } from "./intake.ts";
import { isConsuming } from "./state.ts";

/** What all functions share in one round of upkeep. */
export interface Round {
  session: Session;
  channels: Lender;
  keepAlive: KeepAlive;
}

export class QueueUpkeep {
  readonly bindings: Bindings;
  readonly #current: () => Version;
  readonly #intake: Intake;
  readonly #transfers = pLimit(1);
  /** Queues of Warren's own that an earlier version read. Retries may still arrive in them. */
  readonly #former = new Map<string, QueueType>();
  #overflow?: OverflowKeepAlive;
  /** An earlier run may have had `orderBy`. */
  #mayHaveHeldQueue = true;

  constructor(current: () => Version, intake: Intake) {
    this.bindings = new Bindings(current);
    this.#current = current;
    this.#intake = intake;
  }

  /** Call when the current version has taken the place of `before`. */
  async afterSwap(session: Session, before: Version): Promise<void> {
    const { topology: { queue }, settings: { broadcast, ordered } } = before;
    this.#mayHaveHeldQueue ||= ordered;
    if (broadcast) {
      if (ordered) this.#former.set(heldQueue(queue.name), "quorum");
      this.#former.set(queue.name, queue.type!);
    }
    for (const name of queuesOf(this.#current().topology)) this.#former.delete(name);
    // Wait for this host's old consumer to go. It would be mistaken for another client's, and the
    // old bindings would be kept.
    await this.#intake.cancelled();
    // A broadcast's queue is this host's alone. On any other, another host may need a binding.
    await this.bindings.inTurn(() =>
      broadcast
        ? unbindRemoved(session, before.topology, this.#current().topology)
        : before.host.releaseBindings(before.settings)
    );
    // If this fails, the next round of `moveLeftovers` goes on with it.
    this.#emptyFormer(session).then(async () => {
      if (!broadcast) await this.#warnOfBacklog(session, queue.name);
    }).catch(() => {});
  }

  /** Keeps the function's queue alive, and its schedule going, while it is not consumed. */
  async keepUnreadQueue({ session, channels, keepAlive }: Round): Promise<void> {
    if (!await this.#isUnread(channels)) return;
    await this.bindings.inTurn(async () => {
      if (this.#intake.state.kind !== "stopped") await this.#intake.prepareIfClosed(session);
    }).catch(() => {});
    const { topology: { queue }, settings: { ordered, broadcast } } = this.#current();
    const { name } = queue;
    // Prefer the broker's answer: the function may be failing because `config` has the wrong type.
    const ask = async (): Promise<QueueType | undefined> =>
      await queueTypeOf(session, { name }) ?? queue.type;
    await keepAlive.renew(channels, name, broadcast ? queue.type! : ask);
    if (ordered && await keepAlive.typeOf(name, ask) === "classic") return;
    if (ordered || this.#mayHaveHeldQueue) {
      this.#mayHaveHeldQueue = await keepAlive.renew(channels, heldQueue(name), "quorum");
    }
  }

  async keepDeadQueue({ session, channels, keepAlive }: Round): Promise<void> {
    const { topology } = this.#current();
    if (await keepAlive.hold(channels, topology.dead, () => deadQueueTypeOf(session, topology))) {
      return;
    }
    // The queue is missing. A function that is not consuming declares it before it next consumes.
    if (isConsuming(this.#intake.state)) await declareDeadQueue(session, topology);
  }

  /** Only a quorum dead-letter queue can have an overflow queue: see broker/dead/rotation.ts. */
  async keepOverflowQueue({ session, channels, keepAlive }: Round): Promise<void> {
    const { topology } = this.#current();
    const { dead } = topology;
    if (await keepAlive.typeOf(dead, () => deadQueueTypeOf(session, topology)) !== "quorum") return;
    if (this.#overflow?.dead !== dead) this.#overflow = new OverflowKeepAlive(dead);
    await this.#overflow.renew(channels);
  }

  /** Moves messages to the function's queue from Warren's own queues that it no longer reads. */
  async moveLeftovers({ session, channels, keepAlive }: Round): Promise<void> {
    for (const [name, type] of this.#former) {
      if (!await keepAlive.renew(channels, name, type)) this.#former.delete(name);
    }
    await this.#emptyFormer(session);
    const { topology: { queue }, settings: { ordered } } = this.#current();
    if (ordered || !this.#mayHaveHeldQueue || !isConsuming(this.#intake.state)) return;
    const held = heldQueue(queue.name);
    this.#mayHaveHeldQueue = queue.type !== "classic" && await exists(channels, held);
    if (this.#mayHaveHeldQueue) await this.#moveBacklog(session, held);
  }

  /** For a host that is stopping: no one will ever read its copy of a broadcast. */
  async deleteBroadcastQueues(session: Session): Promise<void> {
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

  async #isUnread(channels: Lender): Promise<boolean> {
    const { topology: { queue }, settings: { ordered } } = this.#current();
    const { kind } = this.#intake.state;
    if (["paused", "throttled", "failing"].includes(kind)) return true;
    // A long call leaves the queue without a consumer if its host is stopping, or if the messages
    // behind it must keep their order.
    if (kind !== "stopped" && !ordered) return false;
    return (await depthOf(channels, queue.name))?.consumerCount === 0;
  }

  #emptyFormer(session: Session): Promise<void> {
    return this.#transfers(async () => {
      for (const from of this.#former.keys()) await this.#moveBacklog(session, from);
    });
  }

  async #moveBacklog(session: Session, from: string): Promise<void> {
    const { topology: { queue }, log } = this.#current();
    const isRead = (): boolean => this.#current().topology.queue.name === queue.name;
    const count = await transfer(session, from, queue, isRead);
    if (count === 0) return;
    log.info("Moved the backlog of {from} to {queue}: {count}", {
      event: "moved",
      from,
      queue: queue.name,
      count,
    });
  }

  /** Warren never empties a user's queue, so it only warns of the messages left there. */
  async #warnOfBacklog(session: Session, queue: string): Promise<void> {
    const { topology, log } = this.#current();
    const depth = queue === topology.queue.name ? undefined : await depthOf(session, queue);
    if (!depth?.messageCount || depth.consumerCount > 0) return;
    log.warn("The function no longer reads {queue}. Messages that stay there: {count}", {
      event: "left_behind",
      queue,
      count: depth.messageCount,
    });
  }
}

function queuesOf({ queue }: Topology): string[] {
  return [heldQueue(queue.name), queue.name];
}
