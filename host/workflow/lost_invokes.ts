// An invoke's request or reply can be lost, as when someone purges a queue. Nothing says so, and
// sending it again may repeat its work. So it is sent again only after two checks in a row have
// found no backlog that it could be in, with time between them for the slowest answer.

import type { Settings } from "../config/settings.ts";
import { type Entry, type OperationId, partsOf, replyKey } from "../message/workflow/entry.ts";
import { History } from "../message/workflow/history.ts";
import { isInvoke } from "./outbox.ts";
import type { Details } from "./run.ts";
import type { Workflow } from "./workflow.ts";

/** The times between checks, in milliseconds. They double with each resend. */
const SHORTEST = 30_000;
const IF_UNKNOWN = 30 * 60_000;
const MOST_DOUBLINGS = 7;

export interface Check {
  /** The invokes to send again now. */
  lost: Entry[];
  next: Details["check"];
}

/**
 * `awaited` leaves out an invoke that has lost a race, which must not have its effect so late.
 * `before` is undefined if an invoke has been sent or answered since it was set.
 */
export async function checkInvokes(
  workflow: Workflow,
  entries: readonly Entry[],
  awaited: OperationId[],
  before: Details["check"],
): Promise<Check> {
  if (before && before.at > Date.now()) return { lost: [], next: before };
  const targets = await unansweredByTarget(workflow, new History(entries), awaited);
  const backlogs = before &&
    await Promise.all(
      targets.map(({ invokes }) => workflow.hasBacklog(invokes[0].publications[0])),
    );
  const quiet = !!backlogs && !backlogs.includes(true);
  const lost = quiet && before!.quiet ? targets.flatMap(({ invokes }) => invokes) : [];
  const resends = (before?.resends ?? 0) + Math.sign(lost.length);

  let interval = SHORTEST;
  for (const { callee } of targets) {
    const slowest = callee && answersWithinTimeout(callee) ? 0 : IF_UNKNOWN;
    interval = Math.max(interval, slowest, callee?.timeout ?? 0);
  }
  const at = Date.now() + interval * 2 ** Math.min(resends, MOST_DOUBLINGS);
  return { lost, next: { at, quiet: quiet && lost.length === 0, resends } };
}

async function unansweredByTarget(
  workflow: Workflow,
  history: History,
  ids: OperationId[],
): Promise<{ invokes: Entry[]; callee?: Settings }[]> {
  const unanswered = ids.flatMap((id) => {
    const began = history.operations.get(id)?.began;
    return began && isInvoke(began) && !history.received(replyKey(began.token)) ? [began] : [];
  });
  const groups = Map.groupBy(
    unanswered,
    ({ publications }) => JSON.stringify(publications[0].target),
  );
  const targets = await Promise.all(
    groups.values().map(async (invokes) => ({
      invokes,
      callee: await workflow.calleeOf(invokes[0].publications[0]),
    })),
  );
  // The silence of a function with `reply: false` is no sign of a loss.
  return targets.filter(({ callee }) => callee?.reply !== false);
}

/** Such an entry shows that requests are still on the move, so the checks begin again. */
export function sendsOrEndsInvoke(entry: Entry): boolean {
  return isInvoke(entry) || (entry.kind === "done" && partsOf(entry.operation).type === "invoke");
}

/**
 * False if a request can wait where its queue's depth does not show it: in a delay queue, or unacked
 * in a host. A workflow does not answer so soon, but takes a second request for a repeat.
 */
function answersWithinTimeout(callee: Settings): boolean {
  const { workflow, retry, transaction, ordered, breaker, rateLimit } = callee;
  return !!workflow || !(retry.requests || transaction || ordered || breaker || rateLimit);
}
