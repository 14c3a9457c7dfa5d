// A function's `config` as the host uses it.

import type { Arguments, ExchangeType, QueueType } from "../api/config.ts";
import type { Hooks } from "../api/hooks.ts";
import type { BodyMode } from "../api/message.ts";
import type { EnvelopeName } from "../message/envelopes/mod.ts";
import type { Route } from "./route.ts";

/** A queue as `config` states it. An existing queue may differ in whatever is undefined here. */
export interface QueueSpec {
  name: string;
  type?: QueueType;
  durable?: boolean;
  arguments: Arguments;
  declare: boolean;
}

export interface ExchangeSpec {
  name: string;
  type?: ExchangeType;
  durable?: boolean;
}

export interface Binding {
  exchange: ExchangeSpec;
  routingKey: string;
  arguments?: Arguments;
}

export interface RetryPolicy {
  attempts: number;
  /** In place of `attempts`: how long to keep trying after the first failure. */
  for?: number;
  delay: number;
  factor: number;
  maxDelay: number;
  /** Whether requests are retried too. */
  requests: boolean;
}

export interface Bucket {
  limit: number;
  per: number;
  burst: number;
}

/**
 * An ordered message waits for its retries in the host, for this long in all at most. The broker
 * closes a channel that holds a message for 30 minutes.
 */
export const MAX_ORDERED_WAIT = 20 * 60_000;

/** How long a row stays in `warren_inbox`, unless `idempotency.ttl` says. */
export const INBOX_TTL = 7 * 864e5;

export interface Cors {
  origins: string[];
  credentials: boolean;
  /** Undefined allows any. */
  headers?: string[];
}

export interface HttpSettings {
  routes: Route[];
  cors?: Cors;
  async: boolean;
}

/** A valid `Config` with its defaults filled in. Times are milliseconds and sizes are bytes. */
export interface Settings {
  name: string;
  queue: QueueSpec;
  bindings: Binding[];
  broadcast: boolean;
  reply: boolean;
  body?: BodyMode;
  concurrency: number;
  timeout: number;
  memory: number;
  maxBody: number;
  idle: number | false;
  retry: RetryPolicy;
  breaker?: { after: number; wait: number };
  /** Which schemas it has. They themselves stay in its workers. */
  validates: { input: boolean; output: boolean };
  /** `computed`: by the function's own `key`. */
  idempotency?: { computed: boolean; ttl: number };
  rateLimit?: Bucket;
  ordered: boolean;
  batch?: { size: number; wait: number };
  schedule?: { cron: string; timezone: string };
  usesStore: boolean;
  http?: HttpSettings;
  envelope?: EnvelopeName;
  group?: string;
  /** Its pool stays in its workers. */
  transaction: boolean;
  /** `keep`: how long a run stays in the store after it has ended. */
  workflow?: { keep: number };
  hooks: Hooks;
}
