// One key's messages run one at a time, in the order of their queue. Only one host consumes an
// ordered queue at a time (see broker/order_lock.ts), so it is enough to keep order here.

import { sleep } from "../../async/sleep.ts";
import { MAX_ORDERED_WAIT } from "../../contract/config.ts";
import type { Outcome } from "../../contract/outcome.ts";
import type { Case } from "../case.ts";
import { spanFor } from "../report.ts";
import { announceRetry, waitBeforeRetry } from "../retry.ts";
import { type Keys, keysOf } from "./keys.ts";

type Attempt = (it: Case) => Outcome | Promise<Outcome>;

export class Lanes {
  /** Resolves when every message so far has its place. Keys come back in any order. */
  #placed: Promise<unknown> = Promise.resolve();
  /** For each key, when its last message will have been dealt with. */
  readonly #tails = new Map<string, Promise<void>>();

  /** Makes `attempt`s when the message's turn has come, and keeps the turn until `conclude` ends. */
  async inTurn(
    it: Case,
    attempt: Attempt,
    conclude: (it: Case, outcome: Outcome) => Promise<boolean>,
  ): Promise<boolean> {
    const { promise: done, resolve: finish } = Promise.withResolvers<void>();
    const asked = persist(it, keysOf).catch(() => ({ kind: "withdrawn" } as const));
    const placed = this.#placed.then(() => asked).then((keys) => {
      // This stops the consumer, so that no later message starts in its place.
      if (keys.kind === "withdrawn") it.delivery.handBack();
      if (keys.kind !== "keys") return { keys };
      const before = this.#tails.get(keys.order ?? "");
      this.#tails.set(keys.order ?? "", done);
      return { keys, before };
    });
    this.#placed = placed;
    const { keys, before } = await placed;
    if (keys.kind !== "keys") {
      it.span = spanFor(it);
      return await conclude(it, keys);
    }

    let settled = false;
    try {
      await before;
      it.keys = keys;
      return settled = await conclude(it, await persist(it, attempt));
    } finally {
      if (!settled) it.delivery.handBack();
      if (this.#tails.get(keys.order ?? "") === done) this.#tails.delete(keys.order ?? "");
      finish();
    }
  }
}

/** Retries in the host, since a copy that waited in the broker would lose its place. */
async function persist<Result extends Outcome | Keys>(
  it: Case,
  attempt: (it: Case) => Result | Promise<Result>,
): Promise<Result | { kind: "withdrawn" }> {
  const { stopping } = it.delivery;
  for (let waited = 0; !stopping.aborted; it.attempt++) {
    const outcome = await attempt(it);
    if (outcome.kind !== "failed") return outcome;
    const wait = waitBeforeRetry(it, outcome.failure);
    if (wait === undefined || (waited += wait) > MAX_ORDERED_WAIT) {
      return { ...outcome, failure: { ...outcome.failure, permanent: true } };
    }
    announceRetry(it, outcome.failure, wait);
    await Promise.all([outcome.stopped, sleep(wait, stopping)]);
    // As a retry that waits in the broker would.
    await it.delivery.session.unblocked(stopping);
  }
  return { kind: "withdrawn" };
}
