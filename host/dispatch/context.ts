import type { Release } from "../async/keyed_lock.ts";
import type { Session } from "../broker/connection/session.ts";
import type { AckWindow } from "../broker/consume/ack_timeout.ts";
import type { Original } from "../broker/publish/copy.ts";
import type { Keys } from "../ipc/methods.ts";
import { HEADER } from "../message/header_names.ts";
import type { Content, Received } from "../message/message.ts";
import type { Outcome } from "../message/outcome.ts";
import { type Field, scalarIn } from "../message/table.ts";
import type { Job } from "../workers/worker.ts";
import type { OwnedClaim } from "./idempotency/claims.ts";
import type { Trace } from "./trace.ts";
import type { Version } from "./version.ts";

/** Where a message came from: a delivery, or a `ctx.call` that this host serves itself. */
export interface Inbound {
  message: Received;
  session: Session;
  /** Aborts when the message is no longer this host's to settle. */
  signal: AbortSignal;
  /** Aborts when the message should go back if it has not started. */
  stopping: AbortSignal;
  ackWindow?: AckWindow;
  /** Only for a `ctx.call`. */
  caller?: LocalCaller;
  ack(): void;
  flushAck?(): Promise<void>;
  requeue(): Promise<void>;
}

export interface LocalCaller {
  /** Aborts with `stopping`, and when the function is waiting for the caller's: it needs no slot. */
  stopWaiting: AbortSignal;
  reply(content: Content): void;
}

/** A message in hand, and the function that it is for. */
export interface MessageContext extends Original {
  inbound: Inbound;
  /** Whether it is to be answered. */
  request: boolean;
  /** When its caller stops waiting, in milliseconds since 1970. */
  deadline?: number;
  /** The version that the latest attempt began under. */
  version: Version;
  /** The version that serves now, which after any wait may be a newer one. */
  current(): Version;
  /** The latest attempt's ids, once it has begun. */
  trace?: Trace;
  /** The latest attempt failed while the breaker was tripped. */
  tripped: boolean;
  /** When the latest attempt was ready for a worker, by `performance.now()`. */
  readyAt?: number;
  /** Milliseconds from then to its outcome. */
  duration: number;
  /** Milliseconds that it has waited in this host for its retries. */
  waited: number;
  keys?: Keys;
  /** With `orderBy`: its place among all messages until its key is known, and then that key's lock. */
  lock?: Promise<Release | undefined>;
  /** When it got that key's lock, in milliseconds since 1970. */
  orderLockAcquiredAt?: number;
  /** With `idempotency`: the latest attempt's hold on its key. */
  claim?: OwnedClaim;
}

/** Takes a message towards an outcome, by itself or through the stages after it. */
export type Stage = (context: MessageContext, next: Next) => Outcome | Promise<Outcome>;
export type Next = (context: MessageContext) => Outcome | Promise<Outcome>;

export function deadlineIn(fields: readonly Field[]): number | undefined {
  // Clients write it as they have it: a long, a double or digits.
  const value = scalarIn(fields, HEADER.deadline);
  const at = typeof value === "object" ? NaN : Math.floor(Number(value));
  return Number.isSafeInteger(at) && at > 1 ? at : undefined;
}

export function jobOf(context: MessageContext): Job<"invoke"> {
  const { message, fields, attempt, deadline, inbound: { signal, caller } } = context;
  const wantsJson = scalarIn(fields, HEADER.accept) === "application/json";
  const trace = context.trace?.carrier;
  return {
    method: "invoke",
    message,
    attempt,
    deadline,
    wantsJson,
    trace,
    signal,
    nested: !!caller,
  };
}
