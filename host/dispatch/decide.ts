// Chooses between a reply, a retry and a dead letter, given how an attempt ended. This does no I/O
// and reads no clock.

import { MAX_ORDERED_WAIT, type RetryPolicy, type Settings } from "../config/settings.ts";
import type { Content, Publication } from "../message/message.ts";
import type { Failure, Outcome } from "../message/outcome.ts";
import { backoff } from "./backoff.ts";

/** What matters about the message, besides its outcome. Times are milliseconds from now. */
export interface Facts {
  attempt: number;
  request: boolean;
  persistent: boolean;
  /** It holds an idempotency key, whose result is still to be saved. */
  claimed: boolean;
  /** It is a `ctx.call` that never was in the broker. */
  local: boolean;
  /** How long it has waited in this host for its retries. */
  waited: number;
  /** How long ago its first attempt failed. */
  failingFor: number;
  /** The function's breaker is tripped, so the failure says nothing about this message. */
  tripped: boolean;
  /** The time until its caller stops waiting. */
  callerTime: number;
  /** The time until the broker's `consumer_timeout` takes it back. */
  brokerTime: number;
  /** It spent most of the broker's time waiting for its key's turn. */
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
 * Something to do for a message. If the broker refuses an effect that has `otherwise`, that is done
 * instead.
 */
export type Effect =
  | { kind: "save"; reply: Content; publications: Publication[] }
  | { kind: "publish"; publications: Publication[] }
  | { kind: "reply"; reply: Content }
  /** A copy waits in the broker. */
  | Retry & { kind: "retry"; otherwise: Effect }
  /** The message stays in hand, and waits there. */
  | Retry & { kind: "retry_here" }
  | { kind: "error_reply"; failure: Failure; mustArrive: boolean; otherwise: Effect }
  | { kind: "dead_letter"; failure: Failure }
  | { kind: "requeue" };

type Policy = Pick<Settings, "retry" | "ordered">;

/** The effects in their order. Unless the last is `retry_here` or `requeue`, an ack follows them. */
export function decide(outcome: Outcome, facts: Facts, policy: Policy): Effect[] {
  if (outcome.kind === "withdrawn") return [{ kind: "requeue" }];
  if (outcome.kind === "failed") return [afterFailure(outcome.failure, facts, policy)];

  const { reply, publications } = outcome;
  const effects: Effect[] = [];
  if (publications.length > 0) {
    // Saved first, so that whoever meets the key next can finish the sending.
    if (facts.claimed) effects.push({ kind: "save", reply, publications });
    effects.push({ kind: "publish", publications });
  }
  if (facts.claimed) effects.push({ kind: "save", reply, publications: [] });
  if (facts.request) effects.push({ kind: "reply", reply });
  return effects;
}

function afterFailure(failure: Failure, facts: Facts, { retry, ordered }: Policy): Effect {
  const wait = waitBeforeRetry(failure, facts, retry);
  if (wait === undefined || wait >= facts.callerTime) return giveUp(failure, facts);
  const again = { failure, wait, spendsAttempt: !facts.tripped };
  // A copy in the broker would lose an ordered message's place, and a stopping host's own call.
  if (!ordered && !facts.local) {
    return { kind: "retry", ...again, otherwise: giveUp(failure, facts) };
  }

  if (ordered && facts.waited + wait > MAX_ORDERED_WAIT && !facts.tripped) {
    return giveUp(failure, facts);
  }
  if (ordered) again.wait = Math.min(wait, MAX_ORDERED_WAIT);
  if (again.wait < facts.brokerTime) return { kind: "retry_here", ...again };
  // Its count of attempts starts again if it goes back, which only helps one that had no fair try.
  if (facts.startedLate || facts.tripped) return { kind: "requeue" };
  const note = "The broker's consumer_timeout leaves an ordered message no time for a retry";
  return giveUp({ ...failure, message: `${failure.message}. ${note}` }, facts);
}

/** Undefined if there is to be no retry. */
function waitBeforeRetry(failure: Failure, facts: Facts, policy: RetryPolicy): number | undefined {
  if (failure.permanent || (facts.request && !policy.requests)) return undefined;
  // The breaker spaces the tries out by itself.
  if (facts.tripped) return failure.after ?? 0;
  const timeLeft = (policy.for ?? Infinity) - facts.failingFor;
  if (policy.for === undefined ? facts.attempt >= policy.attempts : timeLeft <= 0) return undefined;
  return failure.after ?? Math.min(backoff(policy, facts.attempt, facts.chance), timeLeft);
}

function giveUp(failure: Failure, { request, persistent }: Facts): Effect {
  const deadLetter: Effect = { kind: "dead_letter", failure };
  // Whoever sends a message persistent wants it kept, and some set replyTo without listening there.
  return request
    ? { kind: "error_reply", failure, mustArrive: persistent, otherwise: deadLetter }
    : deadLetter;
}
