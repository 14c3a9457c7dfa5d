// Every host follows the schedule. The one that claims a tick in the store sends it to the
// function's queue, where it is an event like any other.

import { unlessAborted } from "../async/abort.ts";
import { AGAIN, retry } from "../async/retry.ts";
import { sleep } from "../async/sleep.ts";
import type { Session } from "../broker/connection/session.ts";
import { sendTo } from "../broker/publish/send.ts";
import { cronOf } from "../config/cron.ts";
import { claim } from "../dispatch/idempotency/claims.ts";
import { scopeOf } from "../dispatch/scope.ts";
import type { Version } from "../dispatch/version.ts";
import { NO_BYTES } from "../message/bytes.ts";
import type { Content } from "../message/message.ts";
import { PERSISTENT } from "../message/properties.ts";

/** How long a tick is remembered, for hosts whose clocks or connections made them late. */
const REMEMBERED = 864e5;

/** The clock is read again this often, since it can be set, and timers stop while a machine sleeps. */
const CLOCK_RECHECK = 10_000;

/**
 * Follows the schedule until `signal` aborts. `ready` resolves while this host may act for the
 * function.
 */
export async function followSchedule(
  version: Version,
  ready: () => Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  const cron = cronOf(version.settings.schedule!);
  for (let due = cron.nextRun(); due && !signal.aborted;) {
    const left = due.getTime() - Date.now();
    if (left > 0) {
      await sleep(Math.min(left, CLOCK_RECHECK), signal);
      continue;
    }
    const tick = due;
    try {
      await ready();
      await version.host.broker.withSession(
        (session) => send(version, session, tick, signal),
        signal,
      );
    } catch (error) {
      if (!signal.aborted) version.log.error("A tick was not sent: {cause}", { cause: `${error}` });
    }
    // Ticks that passed in the meantime are not made up for.
    due = cron.nextRun(new Date(Math.max(Date.now(), tick.getTime())));
  }
}

/** The event for the tick at `time`. */
export function tickOf(time: Date): Content {
  const messageId = `tick-${time.toISOString()}`;
  const timestamp = BigInt(Math.floor(time.getTime() / 1000));
  return {
    body: NO_BYTES,
    properties: { messageId, timestamp, type: "tick", deliveryMode: PERSISTENT },
  };
}

async function send(
  { host, settings }: Version,
  session: Session,
  tick: Date,
  signal: AbortSignal,
): Promise<void> {
  const queue = settings.queue.name;
  const event = tickOf(tick);
  const entry = {
    key: `${scopeOf(session, queue)}:@${event.properties.messageId}`,
    digest: "tick",
    ttl: REMEMBERED,
  };
  const found = await claim(host.store, entry, signal);
  if (found?.kind !== "claimed") return;
  const release = (): void => found.owned.release(false);
  try {
    await retry(signal, async () => {
      if (await unlessAborted(sendTo(session, queue, event), signal)) return AGAIN;
    });
  } catch (error) {
    release();
    throw error;
  }
  // Do not wait for the store here, so that a host can stop while the store is down.
  const reply = { properties: {}, body: NO_BYTES };
  found.owned.save({ reply, publications: [] }).then(release, release);
}
