import type { CallOptions, HttpRequest, Message, PublishOptions, Target } from "./message.ts";

export type LogLevel = "debug" | "info" | "warn" | "error";

/** Writes one record to the host's log, with the function, the message and the attempt. */
export type Log = Record<LogLevel, (message: string, fields?: Record<string, unknown>) => void>;

/** A function's second argument. */
export interface Context {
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
  /** With `envelope: "nestjs"`, the pattern that the caller used. */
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
  /** Sends a request now, and waits for its reply until `deadline` at the latest. */
  readonly call: <Result = unknown>(
    target: Target,
    value?: unknown,
    options?: CallOptions,
  ) => Promise<Result>;
}

/** One message of a batch. What it publishes is sent only if its own result is good. */
export type BatchItem = Pick<
  Context,
  "attempt" | "message" | "http" | "pattern" | "log" | "state" | "publish"
>;

/** The second argument of a function that has `batch`. */
export interface BatchContext
  extends Pick<Context, "name" | "signal" | "deadline" | "log" | "call" | "send" | "stream"> {
  /** In the order of the inputs. */
  readonly items: readonly BatchItem[];
}
