import { copyOf } from "../broker/copy.ts";
import { publish } from "../broker/send.ts";
import { HEADER } from "../contract/header_names.ts";
import { isRequest } from "../contract/message.ts";
import type { Failure } from "../contract/outcome.ts";
import { formatDuration } from "../contract/units.ts";
import { backoff } from "./backoff.ts";
import type { Case } from "./dispatch.ts";
import { fieldsFor } from "./report.ts";
import { deadlineOf } from "./run.ts";

/** Has a copy wait in the broker for the next attempt. False if there is to be none. */
export async function retry(it: Case, failure: Failure, stopped?: Promise<void>): Promise<boolean> {
  const { delivery: { session, signal }, version: { settings, topology, log }, attempt } = it;
  const policy = settings.retry;
  if (failure.permanent || attempt >= policy.attempts) return false;
  if (isRequest(it.message) && !policy.requests) return false;
  const wait = failure.after ?? backoff(policy, attempt);
  if (Date.now() + wait >= (deadlineOf(it) ?? Infinity)) return false;

  // Two attempts at one message never overlap.
  await stopped;
  const copy = copyOf(it, settings.queue.name, { [HEADER.nextAttempt]: attempt + 1 }, session);
  // Straight to this queue: through its exchange, the copy would reach other functions again.
  const publication = { ...copy, target: topology.queue.name, delay: Math.max(1, wait) };
  if (await publish(session, publication, signal)) return false;
  log.warn("Attempt {attempt} failed with {code}: {cause}. The next is in {wait}", {
    ...{ event: "retry", wait: formatDuration(wait) },
    ...fieldsFor(it, failure),
  });
  return true;
}
