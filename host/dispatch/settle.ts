// Carries out the effects of an attempt, waits for their confirms, and then acks. A function's
// messages are acked in three other cases: dispatch.ts acks one that has already run as a local
// call, streams/reply_stream.ts one whose stream begins, and broker/consume/ one that it has
// replaced with a copy (see delivery_limit.ts).

import { messageOf } from "../api/errors.ts";
import { AGAIN, retry } from "../async/retry.ts";
import { sleep } from "../async/sleep.ts";
import type { Failure, Outcome } from "../message/outcome.ts";
import { PERSISTENT } from "../message/properties.ts";
import type { MessageContext } from "./context.ts";
import { decide, type Effect, type Facts } from "./decide.ts";
import { deadLetter } from "./effects/dead_letter.ts";
import { followUp } from "./effects/follow_up.ts";
import { runOnFailure } from "./effects/on_failure.ts";
import { pinInboxRow } from "./effects/pin.ts";
import { publishAll } from "./effects/publish.ts";
import { replyWith, replyWithError } from "./effects/reply.ts";
import { postpone, retryHere, retryInBroker } from "./effects/retry.ts";
import { save } from "./effects/save.ts";
import { lastStartOf } from "./precheck.ts";
import { hostFailure } from "./report.ts";

/** An effect that has thrown this often, which takes about half a minute, counts as refused. */
const TRIES = 10;

/** These set more work going, which must not overlap a timed-out call that is still running. */
const STARTS_WORK = new Set<Effect["kind"]>(["retry", "on_failure", "follow_up"]);

/**
 * Resolves with a number if the message stays unacked for a retry in this host: the milliseconds to
 * wait before that attempt. Resolves with undefined if this host is done with the message, because
 * it was acked or requeued, or its channel has closed.
 */
export async function settle(
  context: MessageContext,
  outcome: Outcome,
): Promise<number | undefined> {
  const { inbound, version } = context;
  const stopped = outcome.kind === "failed" ? outcome.stopped : undefined;
  const effects = decide(outcome, factsOf(context), version.settings);
  for (const effect of effects) {
    // The channel has closed, so the broker will redeliver the message. Still save the result, so
    // that the redelivery does not run the function again.
    if (inbound.signal.aborted && effect.kind !== "save") break;
    if ("failure" in effect) context.trace?.span?.end(effect.failure.code);
    if (effect.kind === "requeue") {
      context.trace?.span?.end("withdrawn");
      return void await inbound.requeue();
    }
    if (effect.kind === "retry_here") {
      return retryHere(context, effect);
    }
    if (stopped && STARTS_WORK.has(effect.kind)) await untilStopped(context, stopped);
    let failure: Applied;
    try {
      failure = await apply(context, effect);
    } catch (error) {
      failure = await applyAgain(context, effect, error);
      if (inbound.signal.aborted) break;
    }
    if (!failure) continue;
    if (failure === "withdrawn") return await settle(context, { kind: "withdrawn" });
    if (!("otherwise" in effect)) return await settle(context, { kind: "failed", failure });
    effects.push(...effect.otherwise);
  }
  // After the ack, another host could take the queue over and run the key's next message while the
  // timed-out call is still running.
  if (stopped && version.settings.ordered) await untilStopped(context, stopped);
  if (inbound.signal.aborted) return void context.trace?.span?.end("withdrawn");

  inbound.ack();
  if (outcome.kind === "returned") {
    context.trace?.span?.end();
    version.stats.succeeded(context);
  }
  if (inbound.flushAck) await inbound.flushAck();
}

/** A failure if the broker has refused an effect, or "withdrawn" if it has to wait for later. */
type Applied = Failure | "withdrawn" | undefined;

function apply(
  context: MessageContext,
  effect: Exclude<Effect, { kind: "requeue" | "retry_here" }>,
): Promise<Applied> {
  switch (effect.kind) {
    case "save":
      return save(context, effect);
    case "publish":
      return publishAll(context, effect.publications);
    case "reply":
      return replyWith(context, effect.reply);
    case "retry":
      return retryInBroker(context, effect);
    case "postpone":
      return postpone(context, effect.wait);
    case "on_failure":
      return runOnFailure(context, effect.failure);
    case "follow_up":
      return followUp(context, effect.failure);
    case "pin":
      return pinInboxRow(context);
    case "error_reply":
      return replyWithError(context, effect.failure, effect.mustArrive);
    case "dead_letter":
      return deadLetter(context, effect.failure);
  }
}

/**
 * Tries an effect again after an error, which is usually the connection ending. A dead letter is
 * tried until it works.
 */
function applyAgain(
  context: MessageContext,
  effect: Parameters<typeof apply>[1],
  error: unknown,
): Promise<Applied> {
  return retry(context.inbound.signal, async (failures) => {
    // `settle` has made the first try, so begin with a backoff.
    if (failures === 0) return AGAIN;
    if (failures >= TRIES && effect.kind !== "dead_letter") {
      // Final, because another attempt could repeat the work of a function that has succeeded.
      return { ...hostFailure(error), permanent: true };
    }
    // Let a brief fault pass unlogged, and then log about once a minute.
    if (failures % 16 === 3) {
      context.version.log.error("Cannot settle a message: {cause}. Trying again", {
        event: "settle_failed",
        cause: messageOf(error),
      });
    }
    try {
      return await apply(context, effect);
    } catch (thrown) {
      error = thrown;
      return AGAIN;
    }
  }).catch(() => undefined);
}

/** Waits for the call's code to end, but not past the broker's ack timeout. */
async function untilStopped({ inbound }: MessageContext, stopped: Promise<void>): Promise<void> {
  if (!inbound.ackWindow) return await stopped;
  const over = new AbortController();
  stopped.then(() => over.abort());
  await sleep(Math.max(0, inbound.ackWindow.to - Date.now()), over.signal);
}

function factsOf(context: MessageContext): Facts {
  const {
    attempt,
    request,
    waited,
    terms,
    orderLockAcquiredAt,
    inbound: { caller, ackWindow },
  } = context;
  const end = lastStartOf(context);
  return {
    attempt,
    request,
    reports: !!terms,
    waited,
    failingFor: context.failingSince ? Math.max(0, Date.now() - context.failingSince) : 0,
    tripped: context.tripped,
    persistent: context.message.properties.deliveryMode === PERSISTENT,
    claimed: !!context.claim,
    committed: !!context.committed,
    local: !!caller,
    streaming: !!context.stream,
    msUntilDeadline: end === Infinity ? end : end - Date.now(),
    msUntilAckTimeout: ackWindow ? ackWindow.to - Date.now() : Infinity,
    startedLate: !!ackWindow && (orderLockAcquiredAt ?? 0) > (ackWindow.from + ackWindow.to) / 2,
    chance: Math.random(),
  };
}
