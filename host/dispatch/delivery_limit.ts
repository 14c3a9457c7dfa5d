// From RabbitMQ 4.0, a quorum queue drops a message after 20 deliveries, and counts those that were
// only prefetched when a host stopped or lost its connection. A copy starts again from none.

import { copyOf } from "../broker/copy.ts";
import { publish } from "../broker/send.ts";
import { HEADER } from "../contract/header_names.ts";
import type { Case } from "./dispatch.ts";

const BROKER_DEFAULT = 20;

export function nearsDeliveryLimit({ deliveries, version }: Case): boolean {
  if (deliveries === 0) return false;
  const stated = Number(version.topology.queue.arguments["x-delivery-limit"]);
  return deliveries >= (stated >= 0 ? stated : BROKER_DEFAULT) / 2;
}

/** Puts a copy at the back of the queue, uncharged. False if the queue does not take it. */
export async function renew(it: Case): Promise<boolean> {
  const { delivery: { session, signal }, version: { settings, topology } } = it;
  const copy = copyOf(it, settings.queue.name, { [HEADER.nextAttempt]: it.attempt }, session);
  return !await publish(session, { ...copy, target: topology.queue.name, delay: 0 }, signal);
}
