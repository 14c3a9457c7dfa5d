// How full the functions' queues are. The broker is asked only when someone looks.

import pLimit from "p-limit";
import { KeyedLock } from "../../async/keyed_lock.ts";
import { sleep } from "../../async/sleep.ts";
import type { Broker } from "../../broker/connection/broker.ts";
import type { Session } from "../../broker/connection/session.ts";
import { depthOf } from "../../broker/topology/inspect.ts";
import type { Deployment } from "../../registry/deployment.ts";
import { sum } from "./history.ts";

/** An answer is reused for this many milliseconds, and longer if there are many queues. */
const MAX_AGE = 1000;
const MAX_AGE_FOR_EACH_QUEUE = 20;
/** An answer that nobody has wanted for this long is dropped: its queue may have gone. */
const FORGET_AFTER = 60_000;
/** A scrape must not hang on a broker that has gone silent. */
const TIMEOUT = 3000;

type Depth = Awaited<ReturnType<typeof depthOf>>;

interface Cached {
  depth?: Depth;
  at: number;
  pending?: Promise<void>;
}

/** The queues of one function on one host. */
export interface FunctionQueues {
  source: string;
  dead: string;
}

/** For the whole queue. What the broker has not told is undefined. */
export interface Depths {
  ready?: number;
  consumers?: number;
  dead?: number;
}

export interface DepthReading {
  /** The total of these queues. One that is named twice counts once. */
  of(queues: FunctionQueues[]): Depths;
  /** For how many of the queues the broker has not answered in time. */
  late?: "some" | "all";
}

/** Empty until the function has loaded. */
export function queuesOf({ serving }: Deployment): FunctionQueues[] {
  const topology = serving?.endpoint.version.topology;
  return topology ? [{ source: topology.queue.name, dead: topology.dead }] : [];
}

export class QueueDepths {
  readonly #broker: Broker;
  readonly #caches = new WeakMap<Session, Map<string, Cached>>();
  readonly #locks = new KeyedLock();
  /** Leaves most of the session's spare channels to the messages. */
  readonly #limit = pLimit(4);

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  async read(queues: FunctionQueues[]): Promise<DepthReading> {
    const session = this.#broker.current;
    if (!session) return { of: () => ({}) };
    const names = new Set(queues.flatMap(({ source, dead }) => [source, dead]));
    const entries = this.#refresh(session, names);

    const done = new AbortController();
    const pending = [...entries.values()].map(({ pending }) => pending);
    const answered = await Promise.race([Promise.all(pending), sleep(TIMEOUT, done.signal)]);
    done.abort();

    const late = new Set([...names].filter((name) => !answered && entries.get(name)!.pending));
    const total = (names: string[], key: keyof NonNullable<Depth>): number | undefined => {
      const counts = [...new Set(names)]
        .flatMap((name) => late.has(name) ? [] : entries.get(name)?.depth?.[key] ?? []);
      return counts.length > 0 ? sum(counts) : undefined;
    };
    return {
      of: (queues) => ({
        ready: total(queues.map(({ source }) => source), "messageCount"),
        consumers: total(queues.map(({ source }) => source), "consumerCount"),
        dead: total(queues.map(({ dead }) => dead), "messageCount"),
      }),
      late: answered ? undefined : late.size === names.size ? "all" : "some",
    };
  }

  /** Runs this host's readers of `queue` in the order of their requests, and then counts it anew. */
  browse<Result>(session: Session, queue: string, work: () => Promise<Result>): Promise<Result> {
    return this.#locks.run(queue, work).finally(() => {
      const entry = this.#caches.get(session)?.get(queue);
      if (entry) entry.at = -Infinity;
    });
  }

  /** The cache's entries for `names`. The broker is asked about those that are too old. */
  #refresh(session: Session, names: Set<string>): Map<string, Cached> {
    const cache = this.#caches.get(session) ?? new Map<string, Cached>();
    this.#caches.set(session, cache);
    const now = performance.now();
    for (const [name, { at, pending }] of cache) {
      if (!names.has(name) && !pending && at < now - FORGET_AFTER) cache.delete(name);
    }
    const oldest = now - Math.max(MAX_AGE, names.size * MAX_AGE_FOR_EACH_QUEUE);
    return new Map([...names].map((name) => {
      const entry = cache.get(name) ?? { at: -Infinity };
      cache.set(name, entry);
      // A reader of dead letters holds those that it has seen, so the broker would count too few.
      if (entry.at < oldest && !this.#locks.isHeld(name)) {
        entry.pending ??= this.#locks.run(name, () => this.#ask(session, name, entry));
      }
      return [name, entry];
    }));
  }

  async #ask(session: Session, queue: string, entry: Cached): Promise<void> {
    entry.depth = await this.#limit(() => depthOf(session, queue)).catch(() => undefined);
    entry.at = performance.now();
    entry.pending = undefined;
  }
}
