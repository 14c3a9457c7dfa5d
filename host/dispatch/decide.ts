// Chooses between a reply, a retry and a dead letter, given how an attempt ended. This does no I/O
// and reads no clock.

import { waitBeforeAttempt } from "../config/retry_policy.ts";
import { MAX_ORDERED_WAIT, type RetryPolicy, type Settings } from "../config/settings.ts";
import type { Content, Publication } from "../message/message.ts";
import { type Failure, isDropped, type Outcome } from "../message/outcome.ts";

/** What `decide` needs to know about a message, besides its outcome. Times are in milliseconds. */
export interface Facts {
  attempt: number;
  /** Someone may be waiting for a reply. */
  request: boolean;
  /** The message is an event that also reports: it gets a reply, and fails as an event does. */
  reports: boolean;
  persistent: boolean;
  /** This host has claimed the message's idempotency key, so a result must be saved. */
  claimed: boolean;
  /** The message's transaction has committed, so its publications are owed whatever fails. */
  committed: boolean;
  /** The message is a local `ctx.call`, not a delivery from the broker. */
  local: boolean;
  /** The reply has begun to stream, so the message has been acked and must not run again. */
  streaming: boolean;
  /** The total backoff that the message has waited in this host. */
  waited: number;
  /** The time since the first attempt failed. */
  failingFor: number;
  /** The function's breaker is tripped, so the failure says nothing about this message. */
  tripped: boolean;
  /** Until the caller stops waiting, or the message expires. `Infinity` if neither will. */
  msUntilDeadline: number;
  /**
   * Until the message must be settled to beat the broker's `consumer_timeout`, if that is known.
   */
  msUntilAckTimeout: number;
  /** The message used over half of the time for its ack in waiting for its `orderBy` lock. */
  startedLate: boolean;
  /** From 0 to 1, for jitter. */
  chance: number;
}

export interface Retry {
  failure: Failure;
  wait: number;
  spendsAttempt: boolean;
}

/**
 * One step of settling a message. If a step is refused, its `otherwise` takes its place. A step with
 * no `otherwise` fails the message instead, and that failure is decided in turn.
 */
export type Effect =
  | { kind: "save"; reply: Content; publications: Publication[] }
  | { kind: "publish"; publications: Publication[] }
  | { kind: "reply"; reply: Content }
  /** Publishes a copy to a delay queue. */
  | Retry & { kind: "retry"; otherwise: Effect[] }
  /** Keeps the message unacked in this host until its next attempt. */
  | Retry & { kind: "retry_here" }
  /** Publishes a copy to a delay queue, for the same attempt. */
  | { kind: "postpone"; wait: number }
  /** Keeps a committed message's row in the inbox for as long as its dead letter may be. */
  | { kind: "pin"; otherwise: Effect[] }
  | { kind: "on_failure"; failure: Failure; otherwise: Effect[] }
  /** Sends what the message's envelope asks for after a failure. */
  | { kind: "follow_up"; failure: Failure; otherwise: Effect[] }
  | { kind: "dead_letter"; failure: Failure }
  | { kind: "error_reply"; failure: Failure; mustArrive: boolean; otherwise: Effect[] }
  | { kind: "requeue" };

type Policy = Pick<Settings, "retry" | "ordered" | "hooks">;

const GIVEN_UP: Failure = {
  code: "unavailable",
  message: "The stream was cut: its host gave it up",
  permanent: true,
  public: true,
};

/** The effects in their order. Unless the last is `retry_here` or `requeue`, an ack follows them. */
export function decide(outcome: Outcome, facts: Facts, policy: Policy): Effect[] {
  if (outcome.kind === "withdrawn") {
    // A local call that is requeued goes through the broker, and is postponed when it arrives.
    if (outcome.wait && !facts.local) return [{ kind: "postpone", wait: outcome.wait }];
    return facts.streaming
      ? [{ kind: "error_reply", failure: GIVEN_UP, mustArrive: false, otherwise: [] }]
      : [{ kind: "requeue" }];
  }
  if (outcome.kind === "failed") return afterFailure(outcome.failure, facts, policy);

  const { reply, publications } = outcome;
  const effects: Effect[] = [];
  if (publications.length > 0) {
    // Save before publishing: if this host dies midway, the next host to claim the key sends the
    // saved publications and does not run the function again.
    if (facts.claimed) effects.push({ kind: "save", reply, publications });
    effects.push({ kind: "publish", publications });
  }
  // A result that is saved with no publications marks the key as done.
  if (facts.claimed) effects.push({ kind: "save", reply, publications: [] });
  if (facts.request && !outcome.deferred) effects.push({ kind: "reply", reply });
  return effects;
}

function afterFailure(failure: Failure, facts: Facts, policy: Policy): Effect[] {
  const { retry, ordered } = policy;
  const wait = facts.streaming ? undefined : waitBeforeRetry(failure, facts, retry);
  if (wait === undefined || wait >= facts.msUntilDeadline) return giveUp(failure, facts, policy);
  const again = { failure, wait, spendsAttempt: !facts.tripped };
  // Two kinds of message retry in this host instead. An ordered message's copy would arrive behind
  // later messages, and a local call's copy might find no consumer while this host is stopping.
  if (!ordered && !facts.local) {
    return [{ kind: "retry", ...again, otherwise: giveUp(failure, facts, policy) }];
  }

  if (ordered && facts.waited + wait > MAX_ORDERED_WAIT && !facts.tripped) {
    return giveUp(failure, facts, policy);
  }
  if (ordered) again.wait = Math.min(wait, MAX_ORDERED_WAIT);
  if (again.wait < facts.msUntilAckTimeout) return [{ kind: "retry_here", ...again }];
  // The retry would come after the ack timeout. A requeue forgets the attempts made in this host,
  // so it could repeat for ever: allow it only if the lock or an outage used up the message's time.
  if (facts.startedLate || facts.tripped) return [{ kind: "requeue" }];
  const note = "The broker's consumer_timeout leaves an ordered message no time for a retry";
  return giveUp({ ...failure, message: `${failure.message}. ${note}` }, facts, policy);
}

/** Undefined if there is to be no retry. */
function waitBeforeRetry(failure: Failure, facts: Facts, policy: RetryPolicy): number | undefined {
  if (failure.permanent || (facts.request && !facts.reports && !policy.requests)) return undefined;
  // No backoff and no limit on attempts: a tripped breaker already spaces the attempts out.
  if (facts.tripped) return failure.after ?? 0;
  return waitBeforeAttempt(policy, failure, facts.attempt, facts.failingFor, facts.chance);
}

function giveUp(failure: Failure, facts: Facts, { hooks }: Policy): Effect[] {
  const { request, reports, persistent, committed } = facts;
  const effects: Effect[] = [];
  // These three need a worker. If none can start, the message is requeued and may yet succeed, so
  // they come before anything that tells of the failure.
  if (committed) effects.push({ kind: "pin", otherwise: [] });
  if (hooks.onFailure) effects.push({ kind: "on_failure", failure, otherwise: [] });
  if (reports) effects.push({ kind: "follow_up", failure, otherwise: [] });

  const deadLetter: Effect = { kind: "dead_letter", failure };
  // Only a replay of the dead letter can still send what a committed message has published.
  const isKept = committed || !request || (reports && !isDropped(failure));
  if (isKept) effects.push(deadLetter);
  if (!request) return effects;
  // Some publishers set `replyTo` and never listen there. A persistent request should not vanish,
  // so it is dead-lettered if its error reply is unroutable.
  const isOnlyTrace = !isKept && !reports;
  const mustArrive = isOnlyTrace && persistent;
  const otherwise = isOnlyTrace ? [deadLetter] : [];
  return [...effects, { kind: "error_reply", failure, mustArrive, otherwise }];
}
