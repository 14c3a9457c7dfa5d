import { copyOf } from "../../broker/publish/copy.ts";
import { publish } from "../../broker/publish/send.ts";
import { formatDuration } from "../../api/units.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Failure } from "../../message/outcome.ts";
import type { MessageContext } from "../context.ts";
import { failureAt, fieldsFor } from "../report.ts";

/** Has a copy wait in the broker for the next attempt. */
export async function retryInBroker(
  context: MessageContext,
  failure: Failure,
  wait: number,
): Promise<Failure | undefined> {
  const { source: { session, signal }, version: { settings, topology }, attempt } = context;
  const copy = copyOf(context, settings.queue.name, { [HEADER.nextAttempt]: attempt + 1 }, session);
  // Straight to this queue: through its exchange, the copy would reach other functions again.
  const publication = { ...copy, target: topology.queue.name, delay: Math.max(1, wait) };
  const obstacle = await publish(session, publication, signal);
  if (obstacle) return failureAt(obstacle);
  announceRetry(context, failure, wait);
}

export function announceRetry(context: MessageContext, failure: Failure, wait: number): void {
  context.version.stats.failed(context, failure, "retried");
  context.version.log.warn("Attempt {attempt} failed ({code}): {cause}. The next is in {wait}", {
    event: "retry",
    wait: formatDuration(wait),
    ...fieldsFor(context, failure),
  });
}
