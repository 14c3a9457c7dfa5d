import type { AfterJson } from "./json.ts";
import type { CallOptions, HttpRequest, Message, PublishOptions, Target } from "./message.ts";
import type { Retry } from "./retry.ts";
import type { Pool, Transaction } from "./transaction.ts";
import type { Duration } from "./units.ts";

export type LogLevel = "debug" | "info" | "warn" | "error";

/** Writes one record to the host's log, with the function, the message and the attempt. */
export type Log = Record<LogLevel, (message: string, fields?: Record<string, unknown>) => void>;

/** A function's second argument. */
export interface Context extends WorkflowMembers {
  /** The function's name, such as "orders.close". */
  readonly name: string;
  /** 1 for the first run. */
  readonly attempt: number;
  /** Aborts at the deadline, or when the message has gone back to the broker. */
  readonly signal: AbortSignal;
  /** When the call must end, in milliseconds since 1970: its timeout, or its caller's if sooner. */
  readonly deadline: number;
  readonly log: Log;
  /** Empty at first. Middleware leaves things here for the function. */
  // deno-lint-ignore no-explicit-any
  readonly state: Record<string, any>;
  readonly message: Message;
  /** The HTTP request, if the message came through the gateway. */
  readonly http?: HttpRequest;
  /** With `envelope`: the pattern that a NestJS caller used, or the name of a Celery task. */
  readonly pattern?: unknown;
  /** Sends a message once the function has succeeded. A failed attempt publishes nothing. */
  readonly publish: (target: Target, value?: unknown, options?: PublishOptions) => void;
  /** Sends a message now, and resolves on the broker's confirm. A later failure does not undo it. */
  readonly send: (target: Target, value?: unknown, options?: PublishOptions) => Promise<void>;
  /** As `call`, but gives each value of a stream as it comes. Leaving the loop stops the callee. */
  readonly stream: <Value = unknown>(
    target: Target,
    value?: unknown,
    options?: CallOptions,
  ) => AsyncGenerator<Value, void, undefined>;
  /** Sends an event to a workflow's run. Like `publish`, it waits for the function to succeed. */
  readonly notify: (
    workflow: Target,
    id: string | number | bigint,
    event: string,
    value?: unknown,
  ) => void;
  /** Only with `config.transaction`: the client that holds the open transaction. */
  readonly tx: Transaction;
  /** Sends a request now, and waits for its reply until `deadline` at the latest. */
  readonly call: <Result = unknown>(
    target: Target,
    value?: unknown,
    options?: CallOptions,
  ) => Promise<Result>;
}

/** What `ctx` has only with `config.workflow`. */
export interface WorkflowMembers {
  readonly runId: string;
  /** Runs `run` until it succeeds, and records its result as JSON. It never runs again after that. */
  readonly step: <Result>(
    name: string,
    run: (step: StepContext) => Result,
    options?: StepOptions<AfterJson<Awaited<Result>>>,
  ) => Promise<AfterJson<Awaited<Result>>>;
  readonly sleep: (name: string, duration: Duration) => Promise<void>;
  /** Takes the next event of that name, however early it came. Undefined at the timeout. */
  // deno-lint-ignore no-explicit-any
  readonly waitFor: <Value = any>(
    event: string,
    options?: { timeout?: Duration },
  ) => Promise<{ value: Value } | undefined>;
  /** A request whose wait survives a restart. Without `timeout`, it waits for as long as it takes. */
  readonly invoke: <Result = unknown>(
    name: string,
    target: Target,
    value?: unknown,
    options?: CallOptions,
  ) => Promise<Result>;
}

/** What a step or an undo gets. What it publishes is sent once it has succeeded. */
export interface StepContext extends
  Pick<
    Context,
    "attempt" | "signal" | "deadline" | "log" | "publish" | "notify" | "call" | "tx"
  > {
  /** The same at every attempt, and different for any other step: an idempotency key. */
  readonly key: string;
}

export interface StepOptions<Result> {
  /** Runs if the run later fails or is cancelled, with this step's `retry`, `timeout` and pool. */
  undo?: (result: Result, step: StepContext) => unknown;
  /** Default: the function's. */
  retry?: Retry;
  /** For each attempt. Default: the function's. */
  timeout?: Duration;
  /** Runs the step exactly once, in a transaction on this `pg.Pool`. */
  transaction?: Pool;
}

/** One message of a batch. What it publishes is sent only if its own result is good. */
export type BatchItem = Pick<
  Context,
  "attempt" | "message" | "http" | "pattern" | "log" | "state" | "publish" | "notify"
>;

/** The second argument of a function that has `batch`. */
export interface BatchContext
  extends Pick<Context, "name" | "signal" | "deadline" | "log" | "call" | "send" | "stream"> {
  /** In the order of the inputs. */
  readonly items: readonly BatchItem[];
}
