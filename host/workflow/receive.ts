// How each kind of message changes a run. These only edit a `Draft`, and may run more than once.

import { Refusal } from "../api/errors.ts";
import { formatSize } from "../api/units.ts";
import type { Content } from "../message/message.ts";
import { type Failure, finalFailure } from "../message/outcome.ts";
import { errorReply } from "../message/repeat.ts";
import { type Entry, entryOf, sizeOf, valueIn } from "../message/workflow/entry.ts";
import {
  MAX_CALLERS,
  MAX_HISTORY,
  MAX_KEPT_EVENTS,
  MAX_VALUE,
} from "../message/workflow/limits.ts";
import { type Draft, hasEnded } from "./run.ts";
import type { Signal } from "./signal.ts";

/** A run with no more entries than this is replayed for every reply. */
const SMALL_RUN = 64;

/** Starts the run unless it has been. `caller` is a request to answer at its end. */
export function start(draft: Draft, first: Entry, caller: Entry | undefined): Failure | undefined {
  const { row, details } = draft;
  if (row.state === "unstarted") {
    draft.add(first);
    Object.assign(row, { state: "running", created: first.at, expires: undefined });
    draft.wakeBy(Date.now());
  }
  if (!caller || hasEnded(row.state) || draft.has(caller.key)) return;
  if (details.callers >= MAX_CALLERS || !fits(draft, caller)) {
    return finalFailure("too_large", "Too many requests wait for this run already");
  }
  draft.add(caller);
  details.callers++;
}

/** "late": the run has ended and cannot use it. `keep` is how long an early event is kept. */
export function receive(
  draft: Draft,
  signal: Signal,
  message: Content,
  keep: number,
): Failure | "late" | undefined {
  const { row, details } = draft;
  const { key } = signal;
  if (signal.kind === "wake" || draft.has(key)) return;
  if (signal.kind === "event") {
    // A failed run may be tried again, and then wait for this event.
    if (row.state === "done" || row.state === "cancelled") return "late";
    const event = {
      ...entryOf({ kind: "event", name: signal.name }, { key, content: valueOf(message) }),
      at: arrivalTime(draft),
    };
    const refusal = details.keptEvents >= MAX_KEPT_EVENTS
      ? `The run already keeps ${MAX_KEPT_EVENTS} events that it has not waited for`
      : whyTooLarge(draft, event);
    if (refusal) return { ...finalFailure("too_large", refusal), source: "input" };
    const unreadable = whyUnreadable(event);
    if (unreadable) return unreadable;
    details.keptEvents++;
    draft.add(event);
    if (row.state === "unstarted") return void (row.expires = Date.now() + keep);
  } else if (row.state === "unstarted") {
    return signal.kind === "reply" ? "late" : refused("not_found", "There is no run with this id");
  } else if (signal.kind === "reply") return addReply(draft, key, message);
  else if (signal.kind === "cancel") {
    if (row.state === "cancelled") return;
    if (hasEnded(row.state)) return refused("conflict", `The run has ended: it is ${row.state}`);
    draft.add(entryOf({ kind: "cancel" }, { key }));
  } else {
    if (row.state !== "failed" && !details.failedUndos) {
      return refused("conflict", `Only a failed run or undo can be retried. It is ${row.state}`);
    }
    draft.add(entryOf({ kind: "reopen" }, { key }));
    Object.assign(row, { state: "running", expires: undefined });
    details.ended = details.error = details.failedUndos = undefined;
  }
  if (hasEnded(row.state)) return;
  details.signalled = details.count;
  draft.wakeBy(Date.now());
}

export function addReply(draft: Draft, key: string, reply: Content): "late" | undefined {
  if (draft.row.state === "done") return "late";
  if (draft.has(key)) return;
  const content = valueOf(reply, true);
  const entry = { ...entryOf({ kind: "reply" }, { key, content }), at: arrivalTime(draft) };
  const tooLarge = whyTooLarge(draft, entry);
  draft.add(tooLarge ? { ...entry, content: errorReply("too_large", tooLarge) } : entry);
  draft.details.replies++;
  if (!hasEnded(draft.row.state)) wakeForReplies(draft);
}

/**
 * A pass takes time in proportion to the run's history. So while a long run waits for more replies,
 * those that come gather for a time in the same proportion, and share one pass.
 */
export function wakeForReplies(draft: Draft): void {
  const { count, replies, repliesDue } = draft.details;
  draft.wakeBy(Date.now() + (count <= SMALL_RUN || replies >= repliesDue ? 0 : count / 2));
}

/**
 * A message that finds its run overdue and free was ahead of the run's wake in the queue. So it came
 * in time, though it is read late, as after a pause or while no host was up.
 */
function arrivalTime({ details: { wakeAt = Infinity, pass } }: Draft): number {
  const now = Date.now();
  return wakeAt < now && pass === undefined ? wakeAt - 1 : now;
}

/** The wait that took such an event would throw, and so one bad sender would fail the run. */
function whyUnreadable({ content }: Entry): Failure | undefined {
  try {
    valueIn(content);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { ...finalFailure(error.code, error.message), source: "input" };
  }
}

function refused(code: string, message: string): Failure {
  return { ...finalFailure("bad_input", message), code };
}

/** A reply's headers say whether it is an error. */
function valueOf({ properties, body }: Content, withHeaders: boolean = false): Content {
  const { contentType, contentEncoding, headers } = properties;
  return { properties: { contentType, contentEncoding, ...withHeaders && { headers } }, body };
}

function whyTooLarge(draft: Draft, entry: Entry): string | undefined {
  const { length } = entry.content.body;
  if (length > MAX_VALUE) {
    return `The ${entry.kind} has ${length} bytes, and a run takes ${
      formatSize(MAX_VALUE)
    } at most`;
  }
  if (!fits(draft, entry)) return `A run may record ${formatSize(MAX_HISTORY)} in all`;
}

function fits({ details }: Draft, entry: Entry): boolean {
  return details.bytes + sizeOf(entry) <= MAX_HISTORY;
}
