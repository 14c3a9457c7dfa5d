import { formatDuration } from "../../api/units.ts";
import { copyOf, marksOf, type Progress } from "../../broker/publish/copy.ts";
import { publish } from "../../broker/publish/send.ts";
import type { Failure } from "../../message/outcome.ts";
import type { MessageContext } from "../context.ts";
import type { Retry } from "../decide.ts";
import { failureAt, fieldsFor } from "../report.ts";

/** Has a copy wait in the broker for the next attempt. */
export async function retryInBroker(
  context: MessageContext,
  retry: Retry,
): Promise<Failure | undefined> {
  const { source: { session, signal }, version: { settings, topology } } = context;
  const copy = copyOf(
    context,
    settings.queue.name,
    marksOf(progressAfter(context, retry)),
    session,
  );
  // Straight to this queue: through its exchange, the copy would reach other functions again.
  const publication = { ...copy, target: topology.queue.name, delay: Math.max(1, retry.wait) };
  const obstacle = await publish(session, publication, signal);
  if (obstacle) return failureAt(obstacle);
  announce(context, retry);
}

/** Readies a message that stays in hand for its next attempt. Returns the milliseconds to wait. */
export function retryHere(context: MessageContext, retry: Retry): number {
  announce(context, retry);
  Object.assign(context, progressAfter(context, retry));
  if (retry.spendsAttempt) context.waited += retry.wait;
  return retry.wait;
}

function progressAfter(context: MessageContext, { spendsAttempt }: Retry): Progress {
  const { attempt, failingSince, version: { settings } } = context;
  const traceId = context.trace?.traceId ?? context.traceId;
  if (!spendsAttempt) return { attempt, failingSince, traceId };
  const since = settings.retry.for === undefined ? undefined : failingSince ?? Date.now();
  return { attempt: attempt + 1, failingSince: since, traceId };
}

function announce(context: MessageContext, { failure, wait, spendsAttempt }: Retry): void {
  const { stats, log } = context.version;
  stats.failed(context, failure, "retried");
  const next = spendsAttempt
    ? "The next is in {wait}"
    : "The breaker is tripped, so it is not counted";
  log.warn(`Attempt {attempt} failed ({code}): {cause}. ${next}`, {
    event: spendsAttempt ? "retry" : "probe_failed",
    wait: spendsAttempt ? formatDuration(wait) : undefined,
    ...fieldsFor(context, failure),
  });
}
