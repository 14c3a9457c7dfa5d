// What a function's file, or a `_warren.ts` above it, may export besides `config`.

import type { Context } from "./context.ts";
import type { Issue } from "./errors.ts";

/** Runs around the function. `next` runs the rest, and gives its result. */
// deno-lint-ignore no-explicit-any
export type Middleware = (input: any, context: Context, next: () => Promise<unknown>) => unknown;

/** Why a message has failed for good. */
export interface FinalError extends Error {
  /** An `ErrorCode`, or a `PermanentError`'s own. */
  code: string;
  issues?: Issue[];
}

/**
 * Runs before the error reply or the dead letter. `input` is as far as the body could be read: the
 * validated value, else the decoded one, else the bytes. It is undefined if the body is too large.
 */
// deno-lint-ignore no-explicit-any
export type OnFailure = (error: FinalError, input: any, context: Context) => unknown;

/** Runs before a worker ends, and has 5 seconds. */
export type OnStop = () => unknown;

/** Whether a function has each hook that the host must ask for, its own or a shared one. */
export interface Hooks {
  onFailure: boolean;
  onStop: boolean;
}
