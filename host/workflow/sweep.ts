// A run's wake message can be lost, and its host can die. The store still says when the run is due.

import type { Publication } from "../message/message.ts";
import type { Draft } from "./run.ts";
import type { Runs } from "./runs.ts";
import { wakeMessage } from "./signal.ts";

/** The most runs that one sweep wakes. */
export const SWEEP_SIZE = 500;

/** A run stays overdue while its message is in a backlog, so each sweep leaves it alone for longer. */
const FIRST_REST = 15_000;
const LONGEST_REST = 10 * 60_000;

/** Wake messages for runs that are overdue. Of several hosts that sweep, one gets each run. */
export async function wakesForOverdue(
  runs: Runs,
  scope: string,
  queue: string,
  signal?: AbortSignal,
): Promise<Publication[]> {
  const now = Date.now();
  const ids = await runs.access.use(
    async (journal, leasesHold) => leasesHold ? await journal.overdue(scope, now, SWEEP_SIZE) : [],
    signal,
  );
  const nudge = ({ row, details }: Draft): boolean => {
    if ((row.due ?? Infinity) > now) return false;
    row.due = now + Math.min(LONGEST_REST, FIRST_REST * 2 ** details.nudges++);
    return true;
  };
  const nudged = await Promise.all(
    ids.map((id) => runs.update({ scope, id }, { change: nudge, signal })),
  );
  return ids.filter((_, at) => nudged[at].result).map((id) => wakeMessage(queue, id, now));
}
