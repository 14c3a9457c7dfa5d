// One delivery, from its arrival to its ack.

import type { Delivery } from "../broker/consumer.ts";
import { asFirstPublished } from "../broker/copy.ts";
import { free } from "../contract/bytes.ts";
import { isRequest } from "../contract/message.ts";
import type { Failure, Outcome } from "../contract/outcome.ts";
import { type Case, type Flow, jobOf, refusalOf } from "./case.ts";
import { deadLetter } from "./dead_letter.ts";
import { nearsDeliveryLimit, renew } from "./delivery_limit.ts";
import { once } from "./flow/idempotency.ts";
import { publishAll } from "./publications.ts";
import { replyWith, replyWithError } from "./replies.ts";
import { spanFor } from "./report.ts";
import { retry } from "./retry.ts";
import type { Version } from "./version.ts";

/** Never rejects. */
export async function dispatch(
  delivery: Delivery,
  current: () => Version,
  flow: Flow,
): Promise<void> {
  const version = current();
  const { queue, ordered } = version.settings;
  version.stats.inFlight++;
  try {
    const { message, fields, attempt: count, deliveries } = asFirstPublished(
      delivery.message,
      queue.name,
      delivery.session,
    );
    const it: Case = {
      message,
      fields,
      attempt: count,
      deliveries,
      delivery,
      version,
      current,
      flow,
      duration: 0,
    };
    const done = (nearsDeliveryLimit(it) && await renew(it)) ||
      await (ordered ? flow.lanes.inTurn(it, attempt, conclude) : conclude(it, await attempt(it)));
    if (done) delivery.ack();
    else delivery.handBack();
  } catch (error) {
    await delivery.handBackLater(error, version.log);
  } finally {
    version.stats.inFlight--;
    free(delivery.message.body);
  }
}

function attempt(it: Case): Outcome | Promise<Outcome> {
  it.version = it.current();
  it.span = spanFor(it);
  return refusalOf(it) ?? (it.version.settings.idempotency ? once(it, admit) : admit(it));
}

function admit(it: Case): Promise<Outcome> {
  if (!it.version.settings.rateLimit) return run(it);
  return it.flow.limiter.admit(it).then((instead) => instead ?? run(it));
}

async function run(it: Case): Promise<Outcome> {
  const { settings: { batch }, pool } = it.current();
  const started = performance.now();
  const outcome = await (batch ? it.flow.batcher.run(it, batch) : pool.run(jobOf(it)));
  it.duration = performance.now() - started;
  return outcome;
}

/** Resolves with true when the broker has confirmed all that the message caused. */
async function conclude(it: Case, outcome: Outcome): Promise<boolean> {
  if (outcome.kind === "withdrawn" || it.delivery.signal.aborted) {
    it.span?.end("withdrawn");
    return false;
  }
  if (outcome.kind === "failed") return await fail(it, outcome.failure, outcome.stopped);

  const { publications, reply } = outcome;
  let failure = publications.length > 0 ? await publishAll(it, publications) : undefined;
  if (!failure && isRequest(it.message)) failure = await replyWith(it, reply);
  if (failure) return await fail(it, failure);
  it.span?.end();
  it.version.stats.succeeded(it);
  return true;
}

async function fail(it: Case, failure: Failure, stopped?: Promise<void>): Promise<true> {
  it.span?.end(failure.code);
  if (await retry(it, failure, stopped)) return true;
  const answered = isRequest(it.message) && await replyWithError(it, failure);
  if (!answered) await deadLetter(it, failure);
  // Code that is still running counts against `concurrency`.
  await stopped;
  return true;
}
