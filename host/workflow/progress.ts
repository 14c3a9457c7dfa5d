// How a pass changes its run. These only edit a `Draft`, and may run more than once.

import type { Suspension } from "../ipc/workflow.ts";
import { truncate } from "../message/bytes.ts";
import { finalFailure } from "../message/outcome.ts";
import { type Entry, entryOf, partsOf, undoOf } from "../message/workflow/entry.ts";
import { History } from "../message/workflow/history.ts";
import { wakeForReplies } from "./receive.ts";
import { type Details, type Draft, hasEnded } from "./run.ts";

/** A run fails when this many passes in a row have died without recording anything. */
const MAX_CRASHES = 6;

/** The longest wait between tries at what the broker refuses, in milliseconds. */
const LONGEST_WAIT = 10 * 60_000;

/** Adds a pass's entries to those that the run had `before`. */
export function record(draft: Draft, entries: Entry[], before: readonly Entry[]): void {
  const { row, details } = draft;
  for (const entry of entries) {
    draft.add(entry);
    details.crashes = 0;
    if (entry.kind === "done" && partsOf(entry.operation).type === "waitFor") details.keptEvents--;
    if (entry.kind !== "end") continue;
    const { state, failure, at } = entry;
    row.state = state;
    details.ended = at;
    if (!failure) continue;
    details.error = { code: failure.code, message: truncate(failure.message, 500) };
    details.failedUndos = new History([...before, ...entries]).failedUndos.length || undefined;
  }
}

/** Gives the time of the next pass. A run whose code cannot even be replayed is ended instead. */
export function afterCrash(
  draft: Draft,
  crash: Entry & { kind: "crash" },
  before: readonly Entry[],
): number | undefined {
  draft.add(crash);
  const crashes = ++draft.details.crashes;
  if (crashes < MAX_CRASHES) return Date.now() + (crashes === 1 ? 0 : 4 ** (crashes - 1) * 250);
  const history = new History(before);
  const { state = "failed", failure = crash.failure } = history.closing ?? {};
  const notRun = finalFailure("failed", `The undo could not be reached: ${crash.failure.message}`);
  const undos = history.toUnwind.map(undoOf).filter((id) => !history.operations.get(id)?.outcome);
  record(draft, [
    ...history.closing ? [] : [entryOf({ kind: "closing", state, failure, redo: history.inDoubt })],
    ...undos.map((operation) => entryOf({ kind: "failed", operation, failure: notRun })),
    entryOf({ kind: "end", state, failure }),
  ], before);
}

/** What a pass knows when it lets its run go. */
export interface Release {
  /** When the run needs another pass for reasons of its own. */
  wakeAt?: number;
  /** Undefined if the run has ended, or the pass did not get as far. */
  suspension?: Suspension;
  /** How many entries the worker was given, and how many of those were replies. */
  seen: { entries: number; replies: number };
  check: Details["check"];
  keep: number;
}

/** Lets the run go. Gives the time for which a wake message is needed, if one is. */
export function release(
  draft: Draft,
  { wakeAt = Infinity, suspension, seen, check, keep }: Release,
): { wakeAt?: number } {
  const { row, details } = draft;
  const now = Date.now();
  row.owner = row.due = undefined;
  details.pass = details.wakeAt = undefined;
  if (details.unsent) draft.wakeBy(now + Math.min(LONGEST_WAIT, 500 * 2 ** details.unsent.tries));
  if (hasEnded(row.state)) {
    [details.waiting, details.check] = [[], undefined];
    if (details.callers > 0) draft.wakeBy(now + 1000);
    row.expires = details.wakeAt === undefined ? details.ended! + keep : undefined;
  } else if (suspension) {
    draft.wakeBy(wakeAt);
    details.waiting = suspension.waiting;
    details.check = suspension.invokes.length > 0 ? check : undefined;
    details.repliesDue = seen.replies + suspension.invokes.length;
    if (details.check) draft.wakeBy(details.check.at);
    // These came too late for the pass, and their own messages found the run taken.
    if (details.signalled > seen.entries) draft.wakeBy(now);
    if (details.replies > seen.replies) wakeForReplies(draft);
    if ((details.wakeAt ?? Infinity) > now) row.state = "waiting";
  } else draft.wakeBy(wakeAt === Infinity ? now : wakeAt);
  return { wakeAt: claimWake(draft) };
}

/** The run's `wakeAt`, if no message has been sent for it. The caller then sends one. */
export function claimWake({ details }: Draft): number | undefined {
  const { wakeAt, wakeSentFor } = details;
  if (wakeAt === undefined || (wakeAt === wakeSentFor && wakeAt > Date.now())) return undefined;
  return details.wakeSentFor = wakeAt;
}
