// What failures and logs say about an attempt.

import { messageOf } from "../api/errors.ts";
import { newId } from "../broker/dead/dead_letter.ts";
import type { PublishProblem } from "../broker/publish/send.ts";
import { readable } from "../message/bytes.ts";
import type { ShownError } from "../message/envelopes/envelope.ts";
import { type Failure, finalFailure, isDropped, type Outcome } from "../message/outcome.ts";
import type { MessageContext } from "./context.ts";
import { idsIn } from "./trace.ts";

/**
 * The failure for a publish that the broker refused. It is final, because another attempt would
 * repeat the work of a function that has succeeded.
 */
export function publishFailure({ kind, message }: PublishProblem): Failure {
  return finalFailure(kind === "too_large" ? kind : "unroutable", message);
}

/** For an error in the host or the store. It spends an attempt, so it cannot recur for ever. */
export function hostFailure(error: unknown): Failure {
  const stack = error instanceof Error ? error.stack : undefined;
  return { code: "failed", message: messageOf(error), stack, permanent: false, public: false };
}

/** One id names a message's final failure in its dead letter, its error reply and the log. */
export function errorIdOf(context: MessageContext): string {
  return context.errorId ??= newId();
}

/** A final failure as anyone outside the host may see it. */
export function shownError(context: MessageContext, failure: Failure): ShownError {
  const [{ code, message, issues }, id] = [failure, errorIdOf(context)];
  // The output schema's issues can quote the values that the schema is there to keep from callers.
  if (context.version.host.showErrors || (failure.public && !(code === "bad_output" && issues))) {
    return { code, message, id, issues, dropped: isDropped(failure) || undefined };
  }
  return {
    code,
    message: `The function failed. The host's log has the cause under the id ${id}`,
    id,
  };
}

/** The fields of a log record about a failed attempt. */
export function fieldsFor(context: MessageContext, failure: Failure): Record<string, unknown> {
  return { code: failure.code, cause: failure.message, stack: failure.stack, ...idsOf(context) };
}

/** The one record that each attempt has at the debug level. */
export function logAttempt(context: MessageContext, outcome: Outcome): void {
  if (outcome.kind === "withdrawn") return;
  context.version.log.debug("Attempt {attempt} ended in {duration} ms: {outcome}", {
    event: "call",
    outcome: outcome.kind === "failed" ? outcome.failure.code : "ok",
    duration: Math.round(context.duration * 100) / 100,
    parentId: context.trace?.parentId,
    ...idsOf(context),
  });
}

function idsOf(
  { message: { properties }, attempt, trace }: MessageContext,
): Record<string, unknown> {
  const { traceId, spanId } = idsIn(trace?.cause);
  return {
    attempt,
    messageId: readable(properties.messageId),
    correlationId: readable(properties.correlationId),
    traceId,
    spanId,
  };
}
