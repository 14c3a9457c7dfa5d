// How many runs each workflow has in each state. The store is asked only when someone looks.

import { unlessAborted } from "../../../async/abort.ts";
import { scopeOf } from "../../../dispatch/scope.ts";
import type { Deployment } from "../../../registry/deployment.ts";
import type { Tally } from "../../../workflow/browse.ts";
import type { RunningHost } from "../host_state.ts";

/** A tally is reused for this many milliseconds, or this many times as long as it took if longer. */
const MAX_AGE = 1000;
const REST_FACTOR = 20;

/** After this many milliseconds the last tally is given, since other hosts wait for the answer. */
const TIMEOUT = 700;

interface Cached {
  tally?: Tally;
  staleAt: number;
  /** How long the last count took. */
  took: number;
  pending?: Promise<void>;
}

export class Tallies {
  readonly #host: RunningHost;
  /** By the queue's settings, so that an entry ends with its version of the workflow. */
  readonly #cache = new WeakMap<object, Cached>();

  constructor(host: RunningHost) {
    this.#host = host;
  }

  /** Undefined for what is no workflow, and while the store or the broker is away. */
  async of({ serving }: Deployment): Promise<Tally | undefined> {
    const { broker: { current: session }, store: { state } } = this.#host;
    const { workflow, queue } = serving?.definition.settings ?? {};
    if (!workflow || !queue || !session || state.kind !== "up") return undefined;
    const cached = this.#cache.get(queue) ?? { staleAt: 0, took: 0 };
    this.#cache.set(queue, cached);
    const started = performance.now();
    if (cached.staleAt > started) return cached.tally;
    cached.pending ??= import("../../../workflow/browse.ts")
      .then(({ tallyRuns }) => tallyRuns(state.store.journal!, scopeOf(session, queue.name)))
      .catch(() => undefined).then((tally) => {
        const now = performance.now();
        const took = tally ? now - started : 0;
        // One slow count may only have waited for a busy host, so the faster of two decides.
        const rest = Math.max(MAX_AGE, REST_FACTOR * Math.min(took, cached.took));
        Object.assign(cached, { tally, took, staleAt: now + rest, pending: undefined });
      });
    await unlessAborted(cached.pending, AbortSignal.timeout(TIMEOUT)).catch(() => {});
    return cached.tally;
  }
}
