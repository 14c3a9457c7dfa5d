// The broker tells hosts when they have different stores, even if they cannot hear each other. Each
// declares a queue with its store's id in an argument, and the broker refuses an id that differs.

import { PRECONDITION_FAILED } from "../amqp/reply_codes.ts";
import { replyCode } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { queueNamed } from "./declare.ts";
import { exists } from "./inspect.ts";

/** The marker goes this long after its last host, so that all can move to another store. */
const LINGER = 5000;

/** How entries are keyed. Hosts that key them differently would not see each other's either. */
const KEYS = "hashed";

/** The marker stays for as long as it has a consumer. Throws if it names another store. */
export async function declareMarker(
  session: Session,
  marker: string,
  storeId: string,
): Promise<void> {
  const traits = {
    "x-queue-type": "quorum",
    "x-expires": LINGER,
    // The broker compares only arguments that it knows. No message ever comes here to use this one.
    "x-dead-letter-exchange": `warren.${storeId}.${KEYS}`,
  };
  const lend = await exists(session, marker) ? "borrow" : "declare";
  try {
    await session[lend]((channel) => queueNamed(marker)(channel, traits));
  } catch (error) {
    // A vhost that has reached its `max-queues` refuses with the same code.
    if (replyCode(error) !== PRECONDITION_FAILED || !await exists(session, marker)) throw error;
    throw new Error(
      "another host serves this function with a different store, so idempotency, rate limits and " +
        "schedules would not hold. Set WARREN_STORE to the same postgres://... or redis://... on " +
        "every host. During an upgrade from 0.1.0, this lasts until the old hosts have stopped",
    );
  }
}
