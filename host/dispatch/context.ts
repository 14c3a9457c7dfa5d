import type { Release } from "../async/keyed_lock.ts";
import type { Session } from "../broker/connection/session.ts";
import type { AckWindow } from "../broker/consume/ack_timeout.ts";
import type { Original } from "../broker/publish/copy.ts";
import type { Keys } from "../ipc/methods.ts";
import type { Sync, Synced } from "../ipc/workflow.ts";
import type { Terms } from "../message/envelopes/envelope.ts";
import { HEADER } from "../message/header_names.ts";
import type { Content, Received } from "../message/message.ts";
import type { Outcome } from "../message/outcome.ts";
import { type Field, scalarIn, textIn } from "../message/table.ts";
import type { OwnedClaim } from "./idempotency/claims.ts";
import type { NestedStreams } from "./streams/nested_streams.ts";
import type { ReplyStream } from "./streams/reply_stream.ts";
import type { Trace } from "./trace.ts";
import type { Version } from "./version.ts";

/** A message to run and settle: a delivery from the broker, or a local `ctx.call`. */
export interface Inbound {
  message: Received;
  session: Session;
  /** Aborts when the message can no longer be acked. For a delivery, its channel has closed. */
  signal: AbortSignal;
  /**
   * Aborts when the message should be requeued unless it has started. For a delivery, its consumer
   * has been cancelled.
   */
  stopping: AbortSignal;
  ackWindow?: AckWindow;
  /** Only for a `ctx.call`. */
  caller?: LocalCaller;
  ack(): void;
  flushAck?(): Promise<void>;
  /** For a delivery whose stream begins. A later `ack` does nothing. */
  ackEarly?(): Promise<Release>;
  requeue(): Promise<void>;
}

export interface LocalCaller {
  /**
   * Aborts when the call should stop waiting for a `concurrency` slot. Either `stopping` has
   * aborted, or the called function is itself waiting for the caller's function: the call then runs
   * without a slot, to avoid a deadlock.
   */
  stopWaiting: AbortSignal;
  reply(content: Content): void;
}

/** How many of one function's calls are streaming in this host. */
export interface OpenStreams {
  count: number;
}

/** The state of one unacked message, from its arrival until it is settled. */
export interface MessageContext extends Original {
  inbound: Inbound;
  /** Whether the message needs a reply. Always true with `terms`: see `wantsReport`. */
  request: boolean;
  /** Set if the function's envelope makes the message an event that also reports. */
  terms?: Terms;
  /** See `errorIdOf`. */
  errorId?: string;
  /** Set once the broker has confirmed the message's dead letter. */
  deadLettered?: boolean;
  /** When the caller stops waiting, in milliseconds since 1970. */
  deadline?: number;
  /** The version that the latest attempt began under. */
  version: Version;
  /** The version that serves now, which after any wait may be a newer one. */
  current(): Version;
  /** As `current`, but also after an edit that replaced the consumer, and so ended its workers. */
  latest(): Version;
  /** The latest attempt's ids, once it has begun. */
  trace?: Trace;
  /** The latest attempt failed while the breaker was tripped. */
  tripped: boolean;
  /** When the latest attempt was ready for a worker, by `performance.now()`. */
  readyAt?: number;
  /** Milliseconds from `readyAt` to the attempt's outcome. */
  duration: number;
  /** Total milliseconds of backoff that the message has waited in this host. */
  waited: number;
  keys?: Keys;
  /**
   * With `orderBy`: the arrival lock until the message's key is known, and then that key's lock.
   */
  lock?: Promise<Release | undefined>;
  /** In milliseconds since 1970. A wait at a tripped breaker moves it forward. */
  orderLockAcquiredAt?: number;
  /** With `idempotency`: the latest attempt's claim on the message's key. */
  claim?: OwnedClaim;
  /** Set once the function's result has begun to stream. There is then no further attempt. */
  stream?: ReplyStream;
  /** For `whenStreaming`. */
  streamBegun?: PromiseWithResolvers<void>;
  openStreams: OpenStreams;
  /** What the latest attempt has opened with `ctx.stream`. */
  nestedStreams?: NestedStreams;
  /** With `transaction`: whether the message is known to have a row in the inbox. */
  committed?: boolean;
  /** In a workflow: takes what the worker records during a pass. */
  sync?: (sync: Sync) => Promise<Synced>;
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

export function wantsJsonIn(fields: readonly Field[]): boolean {
  return textIn(fields, HEADER.accept) === "application/json";
}
