// Notifies, cancels or retries a run for an operator. The change goes as a message on the workflow's
// queue, so that only hosts write runs. The journal is read to tell what has come of it.

import { messageOf } from "../api/errors.ts";
import { sleep } from "../async/sleep.ts";
import type { Session } from "../broker/connection/session.ts";
import { isPaused } from "../broker/fleet/pause_marker.ts";
import type { Caller } from "../broker/rpc/caller.ts";
import { depthOf } from "../broker/topology/inspect.ts";
import { scopeOf } from "../dispatch/scope.ts";
import { NO_BYTES } from "../message/bytes.ts";
import { HEADER } from "../message/header_names.ts";
import type { Publication } from "../message/message.ts";
import { notificationHeaders, requireName } from "../message/notification.ts";
import { toPublication } from "../message/outgoing.ts";
import { decodeEntry } from "../message/workflow/entry.ts";
import { History } from "../message/workflow/history.ts";
import type { Found, Journal, RunKey } from "../store/journal.ts";
import { NoSuchRun } from "../workflow/browse.ts";
import { receive } from "../workflow/receive.ts";
import { Draft } from "../workflow/run.ts";
import { type Signal, signalIn } from "../workflow/signal.ts";
import { summaryOf } from "../workflow/view.ts";
import { shortId } from "./protocol.ts";

/** In milliseconds: the wait for the broker, for a host, and then for the run to come to rest. */
const CONFIRM_TIMEOUT = 10_000;
const HOST_TIMEOUT = 5000;
const SETTLE_TIMEOUT = 1000;
const POLL = 50;

export type Action =
  | { kind: "cancel" }
  /** `undos`: whether the sender means only the failed undos to run. If that is not so, it is refused. */
  | { kind: "retry"; undos?: boolean }
  | { kind: "notify"; event: string; body: Uint8Array; contentType?: string; messageId?: string };

export interface Workplace {
  session: Session;
  caller: Caller;
  journal: Journal;
  /** The workflow's. */
  queue: string;
}

export interface Receipt {
  /** "queued": the broker has the message, and no host has taken it yet. */
  outcome: "recorded" | "queued" | "unchanged";
  /** The run's, as last seen. Null if it has not started. */
  state: string | null;
  message: string;
}

/** The run would not take the message, as when it has ended. */
export class RunRefuses extends Error {
  override name = "RunRefuses";
}

/** Throws a `NoSuchRun`, a `RunRefuses`, or a `Refusal` for an id or a name that is not valid. */
export async function signalRun(place: Workplace, id: string, action: Action): Promise<Receipt> {
  const { session, caller, journal, queue } = place;
  const run = { scope: scopeOf(session, queue), id: requireName("A run's id", id) };
  const message = messageFor(queue, id, action, await journal.read(run, []));
  const signal = signalIn(message, queue)!;
  const before = await journal.read(run, [signal.key]);
  const receipt = (outcome: Receipt["outcome"], found: Found | undefined, message: string) => (
    { outcome, state: hasStarted(found) ? found!.row.state : null, message }
  );

  if (action.kind !== "notify" && !hasStarted(before)) throw new NoSuchRun(id);
  if (before?.present.length) {
    return receipt("unchanged", before, `The run "${id}" already has this message.`);
  }
  if (action.kind === "cancel" && before!.row.state === "cancelled") {
    return receipt("unchanged", before, `The run "${id}" is already cancelled.`);
  }
  const objection = objectionOf(before, signal, message);
  if (objection) throw new RunRefuses(`${objection}. Nothing was sent`);
  const retriesUndos = action.kind === "retry" && summaryOf(id, before!.row).failedUndos > 0;
  if (action.kind === "retry" && (action.undos ?? retriesUndos) !== retriesUndos) {
    throw new RunRefuses("The run has changed since you looked. Nothing was sent");
  }

  await caller.send(message, { timeout: CONFIRM_TIMEOUT });
  const what = action.kind === "notify"
    ? `The event "${action.event}"`
    : `The ${action.kind}${retriesUndos ? " of the failed undos" : ""}`;
  const unreadable = (error: unknown): never => {
    throw new Error(`${what} was sent, but the store does not tell more: ${messageOf(error)}`);
  };
  const obstacle = await obstacleOn(session, queue);
  let end = performance.now() + (obstacle ? 0 : HOST_TIMEOUT);
  for (;; await sleep(POLL)) {
    const found = await journal.read(run, [signal.key]).catch(unreadable);
    // A host records no cancel for a run that another has cancelled meanwhile.
    if (found?.present.length || (action.kind === "cancel" && found?.row.state === "cancelled")) {
      end = Math.min(end, performance.now() + SETTLE_TIMEOUT);
      if (found!.row.state === "running" && performance.now() < end) continue;
      const kept = action.kind === "notify" && await isKept(journal, run, signal).catch(unreadable);
      return receipt("recorded", found, `${what} ${effectOn(id, found!, kept)}`);
    }
    const objection = objectionOf(found, signal, message);
    if (objection) throw new RunRefuses(`${what} was sent, but came too late. ${objection}`);
    if (performance.now() < end) continue;
    const why = obstacle ?? "No host has taken it yet";
    const unknown = hasStarted(found) ? "" : ` There is no run "${id}" yet.`;
    return receipt("queued", found, `${what} waits in the queue. ${why}.${unknown}`);
  }
}

function hasStarted(found: Found | undefined): boolean {
  return !!found && found.row.state !== "unstarted";
}

function messageFor(queue: string, id: string, action: Action, found?: Found): Publication {
  if (action.kind !== "notify") {
    // A repeat has the same messageId until the run records something, so the two count once.
    const messageId = shortId(
      `${id} ${found?.row.created} ${new Draft(found, false).details.count}`,
    );
    const headers = { [HEADER.run]: id, [HEADER.control]: action.kind };
    return toPublication(queue, NO_BYTES, { headers, messageId }, Infinity);
  }
  const { event, body, contentType, messageId } = action;
  const headers = notificationHeaders(id, event);
  const message = toPublication(queue, body, { headers, contentType, messageId }, Infinity);
  message.properties.contentType = contentType;
  return message;
}

/** Why a host would not take the message now. The host's own rule is tried on a copy of the run. */
function objectionOf(
  found: Found | undefined,
  signal: Signal,
  message: Publication,
): string | undefined {
  const result = receive(new Draft(found, false), signal, message, 0);
  return result === "late" ? `The run has ended: it is ${found!.row.state}` : result?.message;
}

async function obstacleOn(session: Session, queue: string): Promise<string | undefined> {
  // The message is sent, so a failure to learn more must not look like a failure to send it.
  const [paused, depth] = await Promise.all([isPaused(session, queue), depthOf(session, queue)])
    .catch(() => []);
  if (paused) return "The workflow is paused";
  if (depth?.consumerCount === 0) return "No host is serving the workflow";
}

/** Whether the run holds this event, and no wait has taken it. */
async function isKept(journal: Journal, run: RunKey, event: Signal): Promise<boolean> {
  const entries = (await journal.items(run, 0)).map(({ data }) => decodeEntry(data));
  return new History(entries).keptEvents.some(({ key }) => key === event.key);
}

function effectOn(id: string, after: Found, kept: boolean): string {
  if (!hasStarted(after)) {
    return `is kept. There is no run "${id}" yet, and one that starts gets it.`;
  }
  const undos = summaryOf(id, after.row).failedUndos > 0 ? ", with a failed undo" : "";
  const reached = `has reached the run "${id}", which is now ${after.row.state}${undos}.`;
  return kept ? `${reached} No wait has taken it, so it is kept.` : reached;
}
