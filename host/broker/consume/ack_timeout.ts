// The broker requeues a message that is not acked within its `consumer_timeout`, and Warren's
// attempt header stays unchanged. A call that always takes longer would run for ever, each time as
// attempt 1. AMQP does not show that timeout, but the broker states it when it closes the channel.
// From then on the host fails such a call itself, just before the timeout, so the attempt counts.

import type { Session } from "../connection/session.ts";

/** From a delivery's arrival to the last moment for settling it, in milliseconds since 1970. */
export interface AckWindow {
  from: number;
  to: number;
}

/** What was learned is dropped after this many timeouts, in case the setting has been raised. */
const REMEMBERED = 10;

const learned = new WeakMap<Session, Map<string, { timeout: number; until: number }>>();

/**
 * Learns the timeout from `reason`, the broker's text when it closed the channel of a consumer of
 * `queue`.
 */
export function learnAckTimeout(session: Session, queue: string, reason: string): void {
  const timeout = Number(/timed out\. Timeout value used: (\d+) ms/.exec(reason)?.[1]);
  if (!timeout) return;
  const until = Date.now() + REMEMBERED * timeout;
  learned.set(session, (learned.get(session) ?? new Map()).set(queue, { timeout, until }));
}

/** The window of a delivery that arrives now. Undefined while the broker's timeout is not known. */
export function ackWindowOf(session: Session, queue: string): AckWindow | undefined {
  const known = learned.get(session)?.get(queue);
  if (!known || known.until < Date.now()) return undefined;
  // The margin leaves time to get a retry's copy confirmed and to send the ack.
  const margin = Math.min(known.timeout / 2, Math.max(1000, known.timeout / 20));
  return { from: Date.now(), to: Date.now() + known.timeout - margin };
}
