import { copyOf } from "../broker/copy.ts";
import { publish } from "../broker/send.ts";
import { HEADER } from "../contract/header_names.ts";
import { isRequest } from "../contract/message.ts";
import type { Failure } from "../contract/outcome.ts";
import { formatDuration } from "../contract/units.ts";
import { backoff } from "./backoff.ts";
import { type Case, deadlineOf } from "./case.ts";
import { fieldsFor } from "./report.ts";

/** Has a copy wait in the broker for the next attempt. False if there is to be none. */
export async function retry(it: Case, failure: Failure, stopped?: Promise<void>): Promise<boolean> {
  const wait = waitBeforeRetry(it, failure);
  if (wait === undefined) return false;
  const { delivery: { session, signal }, version: { settings, topology }, attempt } = it;
  // Two attempts at one message never overlap.
  await stopped;
  const copy = copyOf(it, settings.queue.name, { [HEADER.nextAttempt]: attempt + 1 }, session);
  // Straight to this queue: through its exchange, the copy would reach other functions again.
  const publication = { ...copy, target: topology.queue.name, delay: Math.max(1, wait) };
  if (await publish(session, publication, signal)) return false;
  announceRetry(it, failure, wait);
  return true;
}

/** Milliseconds until the next attempt, or nothing if there is to be none. */
export function waitBeforeRetry(it: Case, failure: Failure): number | undefined {
  const policy = it.version.settings.retry;
  if (failure.permanent || it.attempt >= policy.attempts) return undefined;
  if (isRequest(it.message) && !policy.requests) return undefined;
  const wait = failure.after ?? backoff(policy, it.attempt);
  return Date.now() + wait < (deadlineOf(it) ?? Infinity) ? wait : undefined;
}

export function announceRetry(it: Case, failure: Failure, wait: number): void {
  it.span?.end(failure.code);
  it.version.stats.failed(it, failure, "retried");
  it.version.log.warn("Attempt {attempt} failed ({code}): {cause}. The next is in {wait}", {
    event: "retry",
    wait: formatDuration(wait),
    ...fieldsFor(it, failure),
  });
}
