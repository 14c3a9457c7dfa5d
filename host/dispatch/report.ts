// What failures, logs and traces say about an attempt.

import { messageOf } from "../api/errors.ts";
import type { Obstacle } from "../broker/publish/send.ts";
import { carrierIn, isTracing, type MessageSpan, processSpan } from "../broker/publish/tracing.ts";
import { readable } from "../message/bytes.ts";
import { type Failure, finalFailure } from "../message/outcome.ts";
import { parseTraceparent } from "../message/traceparent.ts";
import type { MessageContext } from "./context.ts";

/**
 * The failure for a publish that the broker refused. It is final, because another attempt would
 * repeat the work of a function that has succeeded.
 */
export function failureAt({ kind, message }: Obstacle): Failure {
  return finalFailure(kind === "too_large" ? kind : "unroutable", message);
}

/** An error of the host's own, or of its store. It spends an attempt, so it cannot recur for ever. */
export function ownFailure(error: unknown): Failure {
  const stack = error instanceof Error ? error.stack : undefined;
  return { code: "failed", message: messageOf(error), stack, permanent: false, public: false };
}

/** The fields of a log record about a failed attempt. */
export function fieldsFor(
  { message, attempt, span }: MessageContext,
  failure: Failure,
): Record<string, unknown> {
  const { traceId, spanId } = parseTraceparent(span?.carrier.traceparent) ?? {};
  return {
    code: failure.code,
    cause: failure.message,
    stack: failure.stack,
    attempt,
    messageId: readable(message.properties.messageId),
    correlationId: readable(message.properties.correlationId),
    traceId,
    spanId,
  };
}

const TRACING = isTracing();

/** The span for the attempt that is about to be made. A message outside any trace costs nothing. */
export function spanFor(
  { message, fields, attempt, version: { settings } }: MessageContext,
): MessageSpan | undefined {
  if (!TRACING && fields.length === 0) return undefined;
  const parent = carrierIn(fields);
  if (!TRACING && !parent.traceparent) return undefined;
  return processSpan(message, settings.queue.name, parent, {
    "faas.name": settings.name,
    "warren.attempt": attempt,
  });
}
