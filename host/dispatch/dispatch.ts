// One delivery, from its arrival to its ack.

import type { Delivery } from "../broker/consumer.ts";
import { asFirstPublished, type Original } from "../broker/copy.ts";
import { isRequest } from "../contract/message.ts";
import type { Failure } from "../contract/outcome.ts";
import { deadLetter } from "./dead_letter.ts";
import { nearsDeliveryLimit, renew } from "./delivery_limit.ts";
import { publishAll } from "./publications.ts";
import { replyWith, replyWithError } from "./replies.ts";
import { retry } from "./retry.ts";
import { run } from "./run.ts";
import type { Version } from "./version.ts";

/** A message in hand, and the function that it is for. */
export interface Case extends Original {
  delivery: Delivery;
  version: Version;
}

/** Never rejects. */
export async function dispatch(delivery: Delivery, version: Version): Promise<void> {
  try {
    const queue = version.settings.queue.name;
    const { message, fields, attempt, deliveries } = asFirstPublished(
      delivery.message,
      queue,
      delivery.session,
    );
    if (await handle({ message, fields, attempt, deliveries, delivery, version })) delivery.ack();
    else delivery.handBack();
  } catch (error) {
    await delivery.handBackLater(error, version.log);
  }
}

/** Resolves with true when the broker has confirmed all that the message caused. */
async function handle(it: Case): Promise<boolean> {
  if (nearsDeliveryLimit(it) && await renew(it)) return true;

  const outcome = await run(it);
  if (outcome.kind === "withdrawn" || it.delivery.signal.aborted) return false;
  if (outcome.kind === "failed") {
    await fail(it, outcome.failure, outcome.stopped);
    return true;
  }

  let failure = outcome.publications.length > 0
    ? await publishAll(it, outcome.publications)
    : undefined;
  if (!failure && isRequest(it.message)) failure = await replyWith(it, outcome.reply);
  if (failure) await fail(it, failure);
  return true;
}

async function fail(it: Case, failure: Failure, stopped?: Promise<void>): Promise<void> {
  if (await retry(it, failure, stopped)) return;
  const answered = isRequest(it.message) && await replyWithError(it, failure);
  if (!answered) await deadLetter(it, failure);
  // Code that is still running counts against `concurrency`.
  await stopped;
}
