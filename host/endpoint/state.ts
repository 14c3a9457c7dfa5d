import type { SubscriptionState } from "../broker/consume/subscription.ts";
import type { Reasons } from "../dispatch/reasons.ts";

/** What a function is doing on this host. */
export type EndpointState =
  | { kind: "serving" | "paused" | "stopped" }
  /** It waits for the broker. */
  | { kind: "waiting" }
  /**
   * Another host consumes the ordered queue, or this host's previous consumer is still draining.
   */
  | { kind: "standby" }
  /** It waits for the rate limit's next token. */
  | { kind: "throttled" }
  /** Its breaker lets one message through at a time, until one succeeds. */
  | { kind: "tripped" }
  /** It cannot consume, or cannot start a worker. Its messages stay in the queue. */
  | { kind: "failing"; cause: string };

/** The state is never stored: it follows from the reasons not to consume, and from the consumer. */
export function stateOf(
  reasons: Reasons,
  consumer: SubscriptionState | undefined,
  tripped: boolean,
): EndpointState {
  if (reasons.has("stopping") || reasons.has("stopped")) return { kind: "stopped" };
  if (reasons.has("paused")) return { kind: "paused" };
  if (reasons.has("no_worker")) return { kind: "failing", cause: reasons.causeOf("no_worker")! };
  if (!consumer) return { kind: "throttled" };
  if (consumer.kind === "refused") return { kind: "failing", cause: consumer.cause };
  if (consumer.kind !== "consuming") return { kind: consumer.kind };
  return { kind: tripped ? "tripped" : "serving" };
}

export function isConsuming({ kind }: EndpointState): boolean {
  return kind === "serving" || kind === "tripped";
}
