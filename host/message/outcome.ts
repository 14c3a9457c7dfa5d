import type { ErrorCode, Issue } from "../api/errors.ts";
import { formatDuration } from "../api/units.ts";
import type { Content, Publication } from "./message.ts";

export interface Failure {
  /** An `ErrorCode`, or a `PermanentError`'s own. */
  code: string;
  message: string;
  /** Another attempt cannot help. */
  permanent: boolean;
  /** `message` was written for the caller. Any other text may hold secrets. */
  public: boolean;
  /** The stack trace, with its causes. */
  stack?: string;
  /** Milliseconds to wait before trying again, as a `RetryError` or a rate limit says. */
  after?: number;
  /**
   * Who caused the failure, if `code` does not tell: the input, or the function's `PermanentError`.
   */
  source?: "input" | "function";
  issues?: Issue[];
  /** The HTTP status that a `PermanentError` chose. */
  status?: number;
  /** The database of a transaction gave no connection, or lost the one that it had given. */
  outage?: "down" | "cut";
}

export type Outcome =
  | {
    kind: "returned";
    reply: Content;
    publications: Publication[];
    /** A request's reply is sent by something else, as by a workflow's run when it ends. */
    deferred?: boolean;
  }
  | {
    kind: "failed";
    failure: Failure;
    /** Set while the call's code may still be running. Resolves once its worker has ended. */
    stopped?: Promise<void>;
  }
  /**
   * The host gave the call up through no fault of the message, as at a pause, a shutdown or a
   * closed channel. The message is requeued, and spends no attempt. With `wait`, it has come that
   * many milliseconds before its time, and waits them out in the broker.
   */
  | { kind: "withdrawn"; wait?: number };

/** A failure that the same message would meet again. */
export function finalFailure(code: ErrorCode, message: string): Failure {
  return { code, message, permanent: true, public: true };
}

/** A failure that Warren itself saw, and that another attempt may not meet. */
export function retryableFailure(code: ErrorCode, message: string): Failure {
  return { code, message, permanent: false, public: true };
}

export function timeoutFailure(timeout: number): Failure {
  return retryableFailure(
    "timeout",
    `The function ran past its timeout of ${formatDuration(timeout)}`,
  );
}

export function expiredFailure(deadline: number): Failure {
  const ago = formatDuration(Math.max(0, Date.now() - deadline));
  return finalFailure(
    "expired",
    `The caller's deadline had passed ${ago} before, by the host's clock`,
  );
}

/** For a message whose sender has asked for it to be dropped unless it starts before `expires`. */
export function droppedFailure(expires: number): Failure {
  const ago = formatDuration(Math.max(0, Date.now() - expires));
  const text = `The message had expired ${ago} before, by the host's clock`;
  return { ...finalFailure("expired", text), source: "input" };
}

export function isDropped({ code, source }: Failure): boolean {
  return code === "expired" && source === "input";
}
