import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Context } from "./context.ts";
import type { BodyMode } from "./message.ts";
import type { Retry } from "./retry.ts";
import type { Pool } from "./transaction.ts";
import type { Duration, Size } from "./units.ts";

export type QueueType = "classic" | "quorum";
export type ExchangeType = "direct" | "fanout" | "topic" | "headers";
export type Arguments = Record<string, string | number | boolean>;

// deno-lint-ignore no-explicit-any
export type KeyOf = (input: any, context: Context) => string | number | bigint | Promise<string>;

/** A function's `export const config`. */
export interface Config {
  /** The queue to consume. Default: the function's name. */
  queue?: string | {
    name?: string;
    type?: QueueType;
    durable?: boolean;
    /** Such as `{ "x-message-ttl": 60000 }`. */
    arguments?: Arguments;
    /** `false` waits for someone else to create the queue. */
    declare?: boolean;
  };
  /** Keys to bind. Default with `exchange`: the function's name. Without it, they bind on `warren`. */
  routingKey?: string | readonly string[];
  /** The exchange to bind to. A missing one is created as a durable topic exchange. */
  exchange?: string | { name: string; type?: ExchangeType; durable?: boolean };
  /** For a headers exchange: the headers that a message must have. */
  match?: { all: Arguments } | { any: Arguments };
  /** Every running host gets its own copy, instead of hosts sharing the work. Default: false. */
  broadcast?: boolean;
  /** `false`: every message is an event, even one with `replyTo`. Default: true. */
  reply?: boolean;
  /** How to read the body, whatever its content type says. "form" gives an object of fields. */
  body?: BodyMode;
  /** Checks the input, and may transform it: any Standard Schema, as from Zod or Valibot. */
  input?: StandardSchemaV1;
  /** The same for the result. */
  output?: StandardSchemaV1;
  /** Most messages that one host holds at once. Default: 32, or a larger batch's size. */
  concurrency?: number;
  /** Counted from when the call starts to run. Default: "30s". */
  timeout?: Duration;
  /** For each worker, typed arrays included. Default: "256MB". */
  memory?: Size;
  /** For inputs, before and after decompression, and for results. Default: "16MB". */
  maxBody?: Size;
  /** Stop the last worker after this long without work; `false` keeps one warm. Default: "5m". */
  idle?: Duration | false;
  /** Events are retried unless this is `false`. Requests are retried only if it is set. */
  retry?: Retry;
  /** In an outage, leave the backlog in the queue and try one message at a time. Default: off. */
  breaker?: boolean | {
    /** It trips after this many retryable failures in a row on one host. Default: 10. */
    after?: number;
    /** The time between tries while it is tripped. Default: "5s". */
    wait?: Duration;
  };
  /** Run once for each `messageId`, or for each result of `key`, and remember that for `ttl`. */
  idempotency?: boolean | {
    key?: KeyOf;
    /** Default: "24h". */
    ttl?: Duration;
  };
  /** A token bucket that all hosts share: `limit` starts in each `per`. */
  rateLimit?: {
    limit: number;
    per: Duration;
    /** How many may start at once after a quiet time. Default: `limit`. */
    burst?: number;
  };
  /** Messages with the same key run one at a time, in the order of the queue. */
  orderBy?: KeyOf;
  /** The function takes up to `size` inputs in an array, and returns an array of results. */
  batch?: {
    size: number;
    /** How long the first message waits for others. Default: "100ms". */
    wait?: Duration;
  };
  /** A cron expression. The time zone is UTC unless it is named. */
  schedule?: string | { cron: string; timezone?: string };
  /** One or more routes of the gateway, such as "POST /orders/:id" or "GET /files/*". */
  http?: string | readonly string[] | {
    route: string | readonly string[];
    /** The origins whose pages may call it, such as "https://shop.example", or "*" for all. */
    cors?: readonly string[] | {
      origins: readonly string[];
      /** Pages may send cookies. Default: false. */
      credentials?: boolean;
      /** The request headers that pages may set. Default: any. */
      headers?: readonly string[];
    };
    /** Answer `Prefer: respond-async` with 202, before the function has seen it. Default: false. */
    async?: boolean;
  };
  /** Functions of one group share worker processes, and so module state such as a pool. */
  group?: string;
  /** Runs each message exactly once, in a transaction on this `pg.Pool`: see `ctx.tx`. */
  transaction?: Pool | false;
  /** The function is a workflow, with a run for each `messageId`, or for each result of `id`. */
  workflow?: boolean | {
    id?: KeyOf;
    /** How long a run is remembered after it has ended. Default: "30d". */
    keep?: Duration;
  };
  /** Read and write the messages of NestJS's RabbitMQ transport, or of Celery. */
  envelope?: "nestjs" | "celery";
  /**
   * With `envelope: "celery"`, the queue of each task that may follow this one, by its name or by a
   * prefix and `*`. Default: the function's own queue if it serves that name, or "celery".
   */
  taskRoutes?: Record<string, string>;
}
