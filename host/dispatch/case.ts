import type { Delivery } from "../broker/consumer.ts";
import type { Original } from "../broker/copy.ts";
import type { MessageSpan } from "../broker/tracing.ts";
import { HEADER } from "../contract/header_names.ts";
import { isRequest } from "../contract/message.ts";
import { expiredFailure, finalFailure, type Outcome } from "../contract/outcome.ts";
import { scalarIn } from "../contract/table.ts";
import { formatSize } from "../contract/units.ts";
import type { Job } from "../workers/worker.ts";
import type { Batcher } from "./flow/batching.ts";
import type { Keys } from "./flow/keys.ts";
import type { Lanes } from "./flow/ordering.ts";
import type { RateLimiter } from "./flow/rate_limit.ts";
import type { Version } from "./version.ts";

/** Where a function's messages wait for their turn. It outlasts the function's versions. */
export interface Flow {
  lanes: Lanes;
  limiter: RateLimiter;
  batcher: Batcher;
  /** The x-delivery-limit of an ordered queue, whoever declared it. */
  deliveryLimit?: unknown;
}

/** A message in hand, and the function that it is for. */
export interface Case extends Original {
  delivery: Delivery;
  /** The version that the latest attempt began under. */
  version: Version;
  /** The version that serves now, which after any wait may be a newer one. */
  current(): Version;
  flow: Flow;
  keys?: Keys;
  /** The latest attempt's, if it is part of a trace. */
  span?: MessageSpan;
  /** Milliseconds that the latest attempt ran for. */
  duration: number;
}

/** When the caller stops waiting. An event has no caller, whatever headers were copied onto it. */
export function deadlineOf({ message, fields }: Case): number | undefined {
  if (!isRequest(message)) return undefined;
  // Clients write it as they have it: a long, a double or digits.
  const value = scalarIn(fields, HEADER.deadline);
  const at = typeof value === "object" ? NaN : Math.floor(Number(value));
  return Number.isSafeInteger(at) && at > 1 ? at : undefined;
}

export function jobOf(it: Case): Job {
  const { message, fields, attempt, delivery: { signal } } = it;
  const wantsJson = scalarIn(fields, HEADER.accept) === "application/json";
  return { message, attempt, deadline: deadlineOf(it), wantsJson, trace: it.span?.carrier, signal };
}

/** The outcome of a message that is not worth sending to a worker. */
export function refusalOf(it: Case): (Outcome & { kind: "failed" }) | undefined {
  const [{ length }, { maxBody }] = [it.message.body, it.version.settings];
  if (length > maxBody) {
    const text = `The body has ${length} bytes, and maxBody is ${formatSize(maxBody)}`;
    return { kind: "failed", failure: { ...finalFailure("too_large", text), source: "input" } };
  }
  const deadline = deadlineOf(it);
  if (deadline === undefined || deadline > Date.now()) return undefined;
  return { kind: "failed", failure: expiredFailure(deadline) };
}
