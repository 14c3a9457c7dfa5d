import { formatDuration } from "../../api/units.ts";
import { copyOf, type Progress, progressHeaders } from "../../broker/publish/copy.ts";
import { publish } from "../../broker/publish/send.ts";
import type { Failure } from "../../message/outcome.ts";
import type { MessageContext } from "../context.ts";
import type { Retry } from "../decide.ts";
import { fieldsFor, publishFailure } from "../report.ts";
import { idsIn } from "../trace.ts";

/** Publishes a delayed copy of the message for the next attempt. */
export async function retryInBroker(
  context: MessageContext,
  retry: Retry,
): Promise<Failure | undefined> {
  const failure = await sendCopy(context, progressAfter(context, retry), retry.wait);
  if (failure) return failure;
  announce(context, retry);
}

/** Has a message that came before its time wait in a delay queue. It spends no attempt. */
export function postpone(context: MessageContext, wait: number): Promise<Failure | undefined> {
  return sendCopy(context, context, wait);
}

async function sendCopy(
  context: MessageContext,
  progress: Progress,
  wait: number,
): Promise<Failure | undefined> {
  const { inbound: { session, signal }, version: { settings, topology } } = context;
  const copy = copyOf(context, settings.queue.name, progressHeaders(progress), session);
  // Address the queue directly: through the original exchange, other queues would get the copy too.
  const publication = { ...copy, target: topology.queue.name, delay: Math.max(1, wait) };
  const problem = await publish(session, publication, signal);
  return problem && publishFailure(problem);
}

/**
 * Prepares an unacked message for another attempt in this host. Returns the milliseconds to wait.
 */
export function retryHere(context: MessageContext, retry: Retry): number {
  announce(context, retry);
  Object.assign(context, progressAfter(context, retry));
  if (retry.spendsAttempt) context.waited += retry.wait;
  return retry.wait;
}

function progressAfter(context: MessageContext, { spendsAttempt }: Retry): Progress {
  const { attempt, failingSince, version: { settings } } = context;
  const traceId = idsIn(context.trace?.cause).traceId ?? context.traceId;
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
