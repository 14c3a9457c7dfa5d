import type { Settings } from "../config/settings.ts";
import type { Version } from "../dispatch/version.ts";

/**
 * The version that one consumer's messages run under. It follows the function's edits, except an
 * edit that needs a new consumer: the old consumer's remaining messages keep the previous version.
 */
export class PinnedVersion {
  readonly #latest: () => Version;
  readonly #needs: string;
  #pinned: Version;
  #seen: Version;

  constructor(latest: () => Version) {
    this.#latest = latest;
    this.#pinned = this.#seen = latest();
    this.#needs = consumerNeedsOf(this.#pinned);
  }

  readonly get = (): Version => {
    const latest = this.#latest();
    if (latest !== this.#seen && consumerNeedsOf(latest) === this.#needs) this.#pinned = latest;
    this.#seen = latest;
    return this.#pinned;
  };

  /** Whether the latest version needs another consumer. */
  get isOutdated(): boolean {
    return this.get() !== this.#latest();
  }
}

/** The settings that a consumer is opened for, as text to compare. */
function consumerNeedsOf({ topology, settings }: Version): string {
  const { concurrency, ordered, usesStore, idempotency, rateLimit, workflow } = settings;
  return JSON.stringify([
    topology.queue.name,
    concurrency,
    ordered,
    usesStore,
    idempotency?.computed,
    rateLimit,
    !!workflow,
    ackTimeoutOf(settings),
  ]);
}

/**
 * The consumer timeout to ask the broker for: half an hour for waiting, plus two runs of the
 * message and, with `orderBy`, of each message ahead of it. It is rounded up to a power of two, so
 * that most edits of `timeout` need no new consumer.
 */
export function ackTimeoutOf({ ordered, concurrency, timeout }: Settings): number {
  const needed = 30 * 60_000 + 2 * timeout * (ordered ? concurrency : 1);
  return Math.min(2 ** Math.ceil(Math.log2(needed)), 2 ** 31 - 1);
}
