// Keeps one function's bindings as its current version states them.

import pLimit from "p-limit";
import type { Lender } from "../broker/connection/channel_pool.ts";
import { replyText } from "../broker/connection/connect.ts";
import type { Session } from "../broker/connection/session.ts";
import { bind, declareExchanges } from "../broker/topology/topology.ts";
import type { Version } from "../dispatch/version.ts";

export class Bindings {
  /**
   * Serializes binding and unbinding, so that an older version cannot restore a removed binding.
   */
  readonly inTurn: (change: () => Promise<void>) => Promise<void> = pLimit(1);
  readonly #current: () => Version;
  /** Deleted exchanges that the function is not bound to yet, each with the cause last logged. */
  readonly #lost = new Map<string, string>();

  constructor(current: () => Version) {
    this.#current = current;
  }

  /**
   * Declares every binding again. `deleted` names the exchanges that are known to have been
   * deleted.
   */
  restore(session: Session, channels: Lender, deleted: ReadonlySet<string>): Promise<void> {
    return this.inTurn(async () => {
      const { topology, host, log } = this.#current();
      const byExchange = Map.groupBy(topology.bindings, ({ exchange }) => exchange.name);
      for (const [exchange, bindings] of byExchange) {
        const logged = this.#lost.get(exchange);
        const isLost = deleted.has(exchange) || logged !== undefined;
        try {
          if (isLost) await declareExchanges(session, bindings, host.exchanges());
          await bind(channels, topology.queue.name, bindings);
        } catch (error) {
          if (!isLost || session.signal.aborted) continue;
          const cause = replyText(error);
          this.#lost.set(exchange, cause);
          if (cause === logged) continue;
          log.error(
            "The exchange {exchange} was deleted, and {cause}. Trying again until it works",
            {
              event: "unbound",
              exchange,
              cause,
            },
          );
          continue;
        }
        if (!isLost) continue;
        this.#lost.delete(exchange);
        log.warn(
          "The exchange {exchange} was deleted. Bound to it again. What was sent meanwhile is lost",
          { event: "rebound", exchange },
        );
      }
    });
  }
}
