// What logs and traces say about an attempt.

import { carrierIn, isTracing, type MessageSpan, processSpan } from "../broker/tracing.ts";
import { readable } from "../contract/bytes.ts";
import type { Failure } from "../contract/outcome.ts";
import { parseTraceparent } from "../contract/traceparent.ts";
import type { Case } from "./case.ts";

/** The fields of a log record about a failed attempt. */
export function fieldsFor(
  { message, attempt, span }: Case,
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
  { message, fields, attempt, version: { settings } }: Case,
): MessageSpan | undefined {
  if (!TRACING && fields.length === 0) return undefined;
  const parent = carrierIn(fields);
  if (!TRACING && !parent.traceparent) return undefined;
  return processSpan(message, settings.queue.name, parent, {
    "faas.name": settings.name,
    "warren.attempt": attempt,
  });
}
