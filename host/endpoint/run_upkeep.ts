// Background work for a workflow: it wakes the runs that have lost their messages, and removes those
// that have expired.

import { messageOf } from "../api/errors.ts";
import { sleep } from "../async/sleep.ts";
import { sendTo } from "../broker/publish/send.ts";
import { scopeOf } from "../dispatch/scope.ts";
import type { Version } from "../dispatch/version.ts";
import { SWEEP_SIZE, wakesForOverdue } from "../workflow/sweep.ts";

/** The time between sweeps, and between batches while there is more to do, in milliseconds. */
const INTERVAL = 2000;
const PAUSE = 100;

/** Goes on until `signal` aborts. Never rejects. */
export async function keepRuns(
  { host: { broker, runs }, settings: { queue: { name: queue } }, log }: Version,
  isConsuming: () => boolean,
  signal: AbortSignal,
): Promise<void> {
  let logged: string | undefined;
  for (let wait = INTERVAL; await sleep(wait, signal), !signal.aborted;) {
    const session = broker.current;
    wait = INTERVAL;
    // While a function is paused, its runs are overdue and their messages are not lost.
    if (!session || session.blocked || !isConsuming()) continue;
    try {
      const wakes = await wakesForOverdue(runs, scopeOf(session, queue), queue, signal);
      await Promise.all(wakes.map((wake) => sendTo(session, queue, wake)));
      if (wakes.length > 0) {
        log.info("Woke runs that were overdue: {count}", { event: "overdue", count: wakes.length });
      }
      const removed = await runs.access.use((journal) => journal.removeExpired(Date.now()), signal);
      if (wakes.length === SWEEP_SIZE || removed > 0) wait = PAUSE;
      logged = undefined;
    } catch (error) {
      const cause = messageOf(error);
      if (signal.aborted || session.signal.aborted || cause === logged) continue;
      log.error("Cannot look for overdue runs: {cause}", { cause: logged = cause });
    }
  }
}
