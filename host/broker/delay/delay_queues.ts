// Which delay queues exist. AMQP cannot list queues, and the broker logs each passive declaration
// of a missing queue as an error. So only hosts create delay queues, and each host keeps alive
// those that it has used. A host looks for other hosts' delay queues only when it connects, when a
// host has come or gone, and once an hour.

import pLimit from "p-limit";
import type { Lender } from "../connection/channel_pool.ts";
import type { Session } from "../connection/session.ts";
import { depthOf, exists } from "../topology/inspect.ts";
import { deadQueue, delayQueue, DUE_QUEUE } from "../topology/names.ts";
import { declareOwnQueue, OWN_QUORUM } from "../topology/topology.ts";

/** Each delay queue's TTL, from 64 ms to 199 days. */
export const WAITS = Array.from({ length: 29 }, (_, index) => 2 ** (6 + index));

/** How often to look for queues that a client of an earlier release has made, in milliseconds. */
const LOOK_EVERY = 3_600_000;

/** The delay queues that a host knows of, in one session. */
export class DelayQueues {
  /** Their names, and that of `warren.due.dead` if it exists. */
  readonly known: Set<string> = new Set();
  #looked = { at: -Infinity, hosts: 0 };
  readonly #inTurn = pLimit(1);

  /** Call often enough to see a host that lives only briefly. */
  update(channels: Lender): Promise<void> {
    return this.#inTurn(() => this.#lookIfDue(channels));
  }

  async #lookIfDue(channels: Lender): Promise<void> {
    const hosts = (await depthOf(channels, DUE_QUEUE))?.consumerCount ?? 0;
    const at = performance.now();
    if (hosts === this.#looked.hosts && at - this.#looked.at < LOOK_EVERY) return;
    const others = new Set([...WAITS.map(delayQueue), deadQueue(DUE_QUEUE)]).difference(this.known);
    await Promise.all([...others].map(async (queue) => {
      if (await exists(channels, queue)) this.known.add(queue);
    }));
    this.#looked = { at, hosts };
  }
}

const ofHosts = new WeakMap<Session, DelayQueues>();

/** Marks `session` as a host's. */
export function adoptDelayQueues(session: Session): DelayQueues {
  if (!ofHosts.has(session)) ofHosts.set(session, new DelayQueues());
  return ofHosts.get(session)!;
}

/** Undefined for a command or a client, which would not stay to keep a queue alive. */
export function delayQueuesOf(session: Session): DelayQueues | undefined {
  return ofHosts.get(session);
}

export function declareDueQueue(session: Session): Promise<void> {
  return declareOwnQueue(session, DUE_QUEUE, OWN_QUORUM);
}

export async function declareDelayQueue(session: Session, wait: number): Promise<void> {
  await declareDueQueue(session);
  await declareOwnQueue(session, delayQueue(wait), {
    ...OWN_QUORUM,
    "x-message-ttl": wait,
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": DUE_QUEUE,
    // Without this, the broker may lose a message between the two queues.
    "x-dead-letter-strategy": "at-least-once",
  });
}
