// A queue's function is paused for as long as a durable exchange with that queue's name in its own
// exists. An exchange, because no policy expires or empties one, every node of a cluster has it, and
// it can be read and written while an alarm blocks publishes.

import { ACCESS_REFUSED, NOT_FOUND } from "../amqp/reply_codes.ts";
import { replyCode } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { exchangeNamed } from "../topology/declare.ts";
import { pauseMarker } from "../topology/names.ts";

/** False for a login that may not ask. The broker logs each "no" as an error, so do not poll. */
export async function isPaused(session: Session, queue: string): Promise<boolean> {
  try {
    await session.borrow((channel) => channel.checkExchange(pauseMarker(queue)));
    return true;
  } catch (error) {
    if (replyCode(error) === NOT_FOUND || replyCode(error) === ACCESS_REFUSED) return false;
    throw error;
  }
}

export async function setPaused(session: Session, queue: string, paused: boolean): Promise<void> {
  const marker = pauseMarker(queue);
  await session.borrow<unknown>((channel) =>
    paused
      ? exchangeNamed(marker)(channel, { type: "fanout", internal: true })
      : channel.deleteExchange(marker)
  );
}
