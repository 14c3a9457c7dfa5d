// The client's public types. They reach nothing of the broker's, so the npm package can ship them.

import type { FunctionFile, InputOf, ResultOf, Untyped, ValueOf } from "../api/inference.ts";
import type { CallOptions, PublishOptions, Target } from "../api/message.ts";
import type { Duration, Size } from "../api/units.ts";

export interface ClientOptions {
  /** For each call and send that sets none. Default: "30s". */
  timeout?: Duration;
  /** The largest body to send or to read. Default: "16MB". */
  maxBody?: Size;
  /** What the broker's own tools show for the connection. */
  name?: string;
}

export interface WaitOptions {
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
