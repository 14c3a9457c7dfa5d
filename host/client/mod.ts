/** Calls Warren's functions, or any RabbitMQ RPC server, from Deno or Node. */

import process from "node:process";
import { CallError } from "../api/call_error.ts";
import { messageOf, Refusal } from "../api/errors.ts";
import type { FunctionFile, InputOf, ResultOf, Untyped, ValueOf } from "../api/inference.ts";
import type { CallOptions, PublishOptions, Target } from "../api/message.ts";
import { type Duration, parseSize, requireDuration, type Size, SIZE_RULE } from "../api/units.ts";
import { readStream } from "../async/read_stream.ts";
import { Broker } from "../broker/connection/broker.ts";
import { Caller, type CallLimits } from "../broker/rpc/caller.ts";
import { HEADER } from "../message/header_names.ts";
import type { Publication } from "../message/message.ts";
import { notificationHeaders } from "../message/notification.ts";
import { checkBodyMode, toPublication } from "../message/outgoing.ts";
import { resultOf } from "../message/read_reply.ts";

export { CallError };
export type { CallOptions, InputOf, PublishOptions, ResultOf, Target, ValueOf };

const WANTS_JSON = { [HEADER.accept]: "application/json" };

export interface ClientOptions {
  /** For each call and send that sets none. Default: "30s". */
  timeout?: Duration;
  /** The largest body to send or to read. Default: "16MB". */
  maxBody?: Size;
  /** What the broker's own tools show for the connection. */
  name?: string;
}

interface WaitOptions {
  timeout?: Duration;
  /** Stops the wait, with the signal's reason. A message that has been sent stays sent. */
  signal?: AbortSignal;
}

/** The input can be left out only if the function can do without. */
type Arguments<Input, Options> = undefined extends Input ? [input?: Input, options?: Options]
  : [input: Input, options?: Options];

export interface Client extends AsyncDisposable {
  /**
   * Sends a request, and resolves with its result or rejects with a `CallError`. For types, name the
   * function's file: `client.call<typeof import("./functions/fib.ts")>("rpc_queue", 30)`.
   */
  call<File extends FunctionFile = Untyped>(
    target: Target,
    ...rest: Arguments<InputOf<File>, CallOptions & WaitOptions>
  ): Promise<ResultOf<File>>;
  /**
   * As `call`, but gives each value of a stream as it comes. The request is sent when the loop
   * begins, `timeout` is the wait for the first value, and leaving the loop stops the function.
   */
  stream<File extends FunctionFile = Untyped>(
    target: Target,
    ...rest: Arguments<InputOf<File>, CallOptions & WaitOptions>
  ): AsyncGenerator<ValueOf<File>, void, undefined>;
  /** Sends a persistent event, and resolves once the broker has confirmed it. */
  send<File extends FunctionFile = Untyped>(
    target: Target,
    ...rest: Arguments<InputOf<File>, PublishOptions & WaitOptions>
  ): Promise<void>;
  /** Sends an event to a workflow's run, as `send` does. The run need not have begun. */
  notify(
    workflow: Target,
    id: string | number | bigint,
    event: string,
    value?: unknown,
    options?: Pick<PublishOptions, "messageId" | "delay"> & WaitOptions,
  ): Promise<void>;
  /** Calls and streams that are still under way fail as `unavailable`. */
  close(): Promise<void>;
}

/**
 * Rejects if the broker cannot be reached now. After that, the client reconnects by itself.
 * `url` defaults to AMQP_URL, and then to amqp://localhost.
 */
export async function connect(url?: string, options: ClientOptions = {}): Promise<Client> {
  const defaultTimeout = requireDuration("timeout", options.timeout ?? "30s");
  const maxBody = parseSize(options.maxBody ?? "16MB");
  if (maxBody === undefined) throw new RangeError(`maxBody must be ${SIZE_RULE}`);
  const broker = new Broker(
    url ?? (process.env.AMQP_URL || "amqp://localhost"),
    options.name ?? "warren client",
  );
  await broker.open(false).catch((error) => {
    throw new CallError("unavailable", messageOf(error));
  });
  const caller = new Caller(broker);

  const build = (
    target: Target,
    input: unknown,
    options: PublishOptions,
    body?: unknown,
  ): Publication =>
    asBadInput(() => {
      checkBodyMode(body);
      return toPublication(target, input, options, maxBody);
    });
  const requestOf = (
    target: Target,
    input: unknown,
    { timeout = defaultTimeout, signal, body, ...others }: CallOptions & WaitOptions,
  ): [Publication, CallLimits] => [
    build(target, input, { persistent: false, ...others }, body),
    { timeout: requireDuration("timeout", timeout), signal },
  ];
  const close = (): Promise<void> => broker.close();
  const client: Client = {
    async call(target: Target, input?: unknown, options: CallOptions & WaitOptions = {}) {
      const reply = await caller.call(...requestOf(target, input, options), WANTS_JSON);
      return resultOf(reply, maxBody, options.body) as never;
    },
    stream: (target: Target, input?: unknown, options: CallOptions & WaitOptions = {}) =>
      readStream(
        () => caller.stream(...requestOf(target, input, options), WANTS_JSON),
        (value) => resultOf(value, maxBody, options.body) as never,
        options.signal,
      ),
    async send(target: Target, input?: unknown, options: PublishOptions & WaitOptions = {}) {
      const { timeout = defaultTimeout, signal, ...others } = options;
      const limits = { timeout: requireDuration("timeout", timeout), signal };
      // An idempotent function keeps its result for a later call with the same messageId.
      const headers = others.messageId === undefined ? undefined : WANTS_JSON;
      await caller.send(build(target, input, others), limits, headers);
    },
    async notify(workflow, id, event, value, options = {}) {
      const headers = asBadInput(() => notificationHeaders(id, event));
      await client.send(workflow, value, { ...options, headers });
    },
    close,
    [Symbol.asyncDispose]: close,
  };
  return client;
}

function asBadInput<Value>(build: () => Value): Value {
  try {
    return build();
  } catch (error) {
    const tooLarge = error instanceof Refusal && error.code === "too_large";
    throw new CallError(tooLarge ? "too_large" : "bad_input", messageOf(error));
  }
}
