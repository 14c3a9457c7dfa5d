// A reader can leave letters in an overflow queue (see rotation.ts), and hosts must then keep that
// queue from expiring. It is seldom there, and the broker logs each question about a missing queue
// as an error. So a reader binds it to an auto-delete exchange of the same name, and hosts ask by
// deleting that exchange "if unused". The broker objects to that only while the queue exists.

import { AGAIN, retry } from "../../async/retry.ts";
import { ACCESS_REFUSED, NOT_FOUND } from "../amqp/reply_codes.ts";
import type { Lender } from "../connection/channel_pool.ts";
import { replyCode } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { exchangeNamed, queueNamed } from "../topology/declare.ts";
import { depthOf, exists } from "../topology/inspect.ts";
import { OWN_CLASSIC, REFUSE_WHEN_FULL } from "../topology/topology.ts";
import { overflowQueue } from "./reader_queues.ts";

const MARKER = { type: "fanout", auto_delete: true, internal: true };

/** `session` is a reader's own, so a refusal that closes its connection harms no one else. */
export async function declareOverflowQueue(session: Session, name: string): Promise<void> {
  const traits = { ...OWN_CLASSIC, ...REFUSE_WHEN_FULL };
  await session.borrow((channel) => queueNamed(name)(channel, traits));
  await retry(session.signal, async (failures) => {
    try {
      await session.borrow(async (channel) => {
        await exchangeNamed(name)(channel, MARKER);
        await channel.bindQueue(name, name, "");
      });
    } catch (error) {
      // A host has deleted the exchange just before it was bound.
      if (replyCode(error) === NOT_FOUND && failures < 3) return AGAIN;
      // A login that may not bind the queue can still use it.
      if (replyCode(error) !== ACCESS_REFUSED) throw error;
    }
  });
}

/** Keeps the overflow queue of one dead-letter queue alive, whenever there is one. */
export class OverflowKeepAlive {
  /** What the last round saw. With no letters to read, no reader can have moved any. */
  #last: "overflow" | "letters" | "nothing" = "letters";

  constructor(readonly dead: string) {}

  async renew(channels: Lender): Promise<void> {
    const name = overflowQueue(this.dead);
    const hasLetters = !!(await depthOf(channels, this.dead))?.messageCount;
    if (this.#last === "nothing" && !hasLetters) return;
    const likely = this.#last === "overflow" || await isBound(channels, name);
    // Asking for a classic queue counts as using it.
    if (likely && await exists(channels, name)) this.#last = "overflow";
    else this.#last = hasLetters ? "letters" : "nothing";
  }
}

function isBound(channels: Lender, exchange: string): Promise<boolean> {
  return channels.borrow((channel) => channel.deleteExchange(exchange, { ifUnused: true }))
    .then(() => false, () => true);
}
