// The public types of `testHost`.

import type { Target } from "../api/message.ts";
import type { Duration } from "../api/units.ts";
import type { Client } from "../client/api.ts";
import type { LogRecord } from "../log/record.ts";
import type { RunView } from "../workflow/view.ts";
import type { Sent, StandIn } from "./sent.ts";

export interface TestHostOptions {
  /**
   * Stand-ins, by the name of an outside queue or exchange, or of a function to replace. `null` is a
   * queue that nobody answers.
   */
  calls?: Record<string, StandIn | null>;
  /** Where the host's clock starts. Default: the real time. */
  now?: Date | string | number;
  /** More messages than this in one operation are taken for an endless loop. Default: 10,000. */
  maxMessages?: number;
}

export interface DeadLetter extends Sent {
  /** The name of the function that failed. */
  function: string;
  error: { code: string; message: string };
  attempts: number;
}

/** Each operation resolves once all that it has set off is done, or waits for a later time. */
export interface TestHost extends Client {
  /** Moves the clock on, and runs all that falls due on the way, in order. */
  advance(duration: Duration): Promise<void>;
  /** Makes a request to the gateway. `url` may be only a path. */
  fetch(url: string | URL | Request, init?: RequestInit): Promise<Response>;
  /** A workflow's run, or undefined if it has none with this id. */
  run(workflow: string, id: string | number | bigint): Promise<RunView<unknown> | undefined>;
  /** Cancels a run, and so runs its undos. */
  cancel(workflow: string, id: string | number | bigint): Promise<void>;
  /** Takes a failed run, or its failed undos, up again. */
  retry(workflow: string, id: string | number | bigint): Promise<void>;
  /** What `Date.now()` gives a function now. */
  readonly now: number;
  /** The events that functions have sent to an outside queue or to any exchange, in order. */
  readonly published: (Sent & { target: Target })[];
  readonly deadLetters: DeadLetter[];
  /** The records of `ctx.log` and of the host. `fields.function` names the function. */
  readonly logs: LogRecord[];
}
