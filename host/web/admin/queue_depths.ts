// Looks at the functions' queues on the broker, and only when someone asks.

import pLimit from "p-limit";
import { KeyedLock } from "../../async/keyed_lock.ts";
import { sleep } from "../../async/sleep.ts";
import type { Broker } from "../../broker/connection/broker.ts";
import type { Session } from "../../broker/connection/session.ts";
import { depthOf } from "../../broker/topology/inspect.ts";
import type { Topology } from "../../broker/topology/topology.ts";

/** An answer is reused for this many milliseconds, and longer if there are many queues. */
const FRESH = 1000;
const FRESH_FOR_EACH_QUEUE = 20;
/** A scrape must not hang on a broker that has gone silent. */
const TIMEOUT = 3000;

type Depth = Awaited<ReturnType<typeof depthOf>>;

interface Reading {
  depth?: Depth;
  at: number;
  pending?: Promise<void>;
}

/** For the whole queue. What the broker has not told is undefined. */
export interface Depths {
  ready?: number;
  consumers?: number;
  dead?: number;
}

export class QueueDepths {
  readonly #broker: Broker;
  readonly #readings = new WeakMap<Session, Map<string, Reading>>();
  readonly #locks = new KeyedLock();
  /** Leaves most of the session's spare channels to the messages. */
  readonly #limit = pLimit(4);

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  /** One for each topology. Give all of the host's, since any other queue is forgotten. */
  async depths(topologies: (Topology | undefined)[]): Promise<Depths[]> {
    const session = this.#broker.current;
    if (!session) return topologies.map(() => ({}));
    const names = topologies.flatMap((it) => it ? [it.queue.name, it.dead] : []);
    const known = this.#readings.get(session);
    const readings = new Map(names.map((name) => [name, known?.get(name) ?? { at: -Infinity }]));
    this.#readings.set(session, readings);

    const oldest = performance.now() - Math.max(FRESH, names.length * FRESH_FOR_EACH_QUEUE);
    const refreshed = [...readings].map(([name, reading]) => {
      // A reader holds the messages that it has seen, so the broker would count too few.
      if (reading.at < oldest && !this.#locks.isHeld(name)) {
        reading.pending ??= this.#locks.run(name, () => this.#read(session, name, reading));
      }
      return reading.pending;
    });
    const done = new AbortController();
    const answered = await Promise.race([Promise.all(refreshed), sleep(TIMEOUT, done.signal)]);
    done.abort();

    const depth = (name: string): Depth => {
      const { pending, depth } = readings.get(name)!;
      return pending && !answered ? undefined : depth;
    };
    return topologies.map((it) => ({
      ready: it && depth(it.queue.name)?.messageCount,
      consumers: it && depth(it.queue.name)?.consumerCount,
      dead: it && depth(it.dead)?.messageCount,
    }));
  }

  /** Runs this host's readers of `queue` in the order of their requests, and then counts it anew. */
  browse<Result>(session: Session, queue: string, work: () => Promise<Result>): Promise<Result> {
    return this.#locks.run(queue, work).finally(() => {
      const reading = this.#readings.get(session)?.get(queue);
      if (reading) reading.at = -Infinity;
    });
  }

  async #read(session: Session, queue: string, reading: Reading): Promise<void> {
    reading.depth = await this.#limit(() => depthOf(session, queue)).catch(() => undefined);
    reading.at = performance.now();
    reading.pending = undefined;
  }
}
