// One key's messages run one at a time, in the order of their queue. Only one host consumes an
// ordered queue at a time (see broker/consume/order_lock.ts), so it is enough to keep order here.

import { KeyedLock } from "../../async/keyed_lock.ts";
import type { Outcome } from "../../message/outcome.ts";
import type { MessageContext, Next, Stage } from "../context.ts";
import { failureBeforeRun } from "../precheck.ts";
import { findKeys } from "./keys.ts";

/** A message keeps its key's lock through its retries, until it is settled. */
export class Ordering {
  /**
   * Workers compute keys in any order. This lock makes messages queue for their key's lock in the
   * order of arrival.
   */
  readonly #arrivals = new KeyedLock();
  readonly #keys = new KeyedLock();

  readonly stage: Stage = (context, next) =>
    context.version.settings.ordered && context.orderLockAcquiredAt === undefined
      ? this.#inTurn(context, next)
      : next(context);

  async #inTurn(context: MessageContext, next: Next): Promise<Outcome> {
    const { stopping } = context.inbound;
    const place = context.lock ??= this.#arrivals.acquire("", stopping);
    const instead = await findKeys(context);
    if (instead) return instead;
    const leavePlace = await place;
    if (!leavePlace) return { kind: "withdrawn" };
    context.lock = this.#keys.acquire(context.keys!.order ?? "", stopping);
    leavePlace();
    if (!await context.lock || stopping.aborted) return { kind: "withdrawn" };

    context.orderLockAcquiredAt = Date.now();
    context.version = context.current();
    return failureBeforeRun(context) ?? await next(context);
  }
}
