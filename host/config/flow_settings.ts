// The settings that decide when a message runs: concurrency, keys, limits, breakers, batches and
// schedules.

import { messageOf } from "../api/errors.ts";
import { cronOf, refuseOtherDialects } from "./cron.ts";
import type { ParsedConfig } from "./schema.ts";
import { INBOX_TTL, MAX_ORDERED_WAIT, type RetryPolicy, type Settings } from "./settings.ts";
import { formatDuration } from "../api/units.ts";

type FlowSettings = Pick<
  Settings,
  | "concurrency"
  | "breaker"
  | "idempotency"
  | "rateLimit"
  | "ordered"
  | "batch"
  | "schedule"
  | "workflow"
  | "usesStore"
>;

const DAY = 864e5;

/** How long ordered messages may wait in the host for tokens, besides `MAX_ORDERED_WAIT`. */
const MAX_TOKEN_WAIT = 8 * 60_000;

export function needsStore(config: ParsedConfig): boolean {
  const { idempotency, transaction, rateLimit, schedule, workflow } = config;
  // A transaction keeps its keys in the user's own database.
  return !!((idempotency && !transaction) || rateLimit || schedule || workflow);
}

export function flowOf(config: ParsedConfig, retry: RetryPolicy): FlowSettings {
  const { batch, rateLimit, orderBy, concurrency = Math.max(32, batch?.size ?? 0) } = config;
  if (batch && batch.size > concurrency) {
    throw new TypeError(
      `config.batch.size (${batch.size}) cannot be more than config.concurrency (${concurrency}), ` +
        "which counts messages. For one batch at a time, make them the same",
    );
  }
  if (orderBy && (retry.for ?? totalWait(retry)) > MAX_ORDERED_WAIT) {
    throw new TypeError(
      `With config.orderBy, the waits of config.retry must add up to ${
        formatDuration(MAX_ORDERED_WAIT)
      } at most: ` +
        "the message is held in the host to keep its place, and the broker allows that only so long",
    );
  }
  const holdable = rateLimit
    ? Math.floor(MAX_TOKEN_WAIT * rateLimit.limit / rateLimit.per)
    : Infinity;
  if (orderBy && concurrency > holdable) {
    const rule = holdable > 0
      ? `config.concurrency must be ${holdable} at most for this config.rateLimit`
      : `config.rateLimit must allow a start every ${formatDuration(MAX_TOKEN_WAIT)}`;
    throw new TypeError(
      `With config.orderBy, ${rule}: messages wait for their tokens in the host to keep their ` +
        "places, and the broker allows that only so long",
    );
  }
  const once = config.idempotency === true ? {} : config.idempotency || undefined;
  const breaker = config.breaker === true ? {} : config.breaker || undefined;
  const workflow = config.workflow === true ? {} : config.workflow || undefined;
  return {
    concurrency,
    workflow: workflow && { keep: workflow.keep ?? 30 * DAY },
    breaker: breaker && { after: breaker.after ?? 10, wait: breaker.wait ?? 5000 },
    batch,
    ordered: !!orderBy,
    usesStore: needsStore(config),
    idempotency: once &&
      { computed: !!once.key, ttl: once.ttl ?? (config.transaction ? INBOX_TTL : DAY) },
    rateLimit: rateLimit && { ...rateLimit, burst: rateLimit.burst ?? rateLimit.limit },
    schedule: scheduleOf(config),
  };
}

function totalWait({ attempts, delay, factor, maxDelay }: RetryPolicy): number {
  let total = 0;
  for (let waits = 1, wait = delay; waits < attempts; waits++, wait *= factor) {
    total += Math.min(wait, maxDelay);
  }
  return total;
}

function scheduleOf({ schedule: stated }: ParsedConfig): Settings["schedule"] {
  if (stated === undefined) return undefined;
  // Not the machine's zone, since all hosts must agree.
  const { cron, timezone = "UTC" } = typeof stated === "string" ? { cron: stated } : stated;
  try {
    new Intl.DateTimeFormat("en", { timeZone: timezone });
  } catch {
    throw new TypeError(
      `config.schedule.timezone must be a name such as "Europe/Paris"; got "${timezone}"`,
    );
  }
  try {
    // Croner takes a text with a colon as one date.
    if (cron.includes(":")) throw new Error("that is a date");
    refuseOtherDialects(cron);
    if (!cronOf({ cron, timezone }).nextRun()) throw new Error("that time never comes");
  } catch (error) {
    const cause = messageOf(error).replace(/^CronPattern: /, "");
    throw new TypeError(
      `config.schedule must be a cron expression such as "0 3 * * *"; got "${cron}": ${cause}`,
    );
  }
  return { cron, timezone };
}
