// A quorum queue also counts deliveries that were only prefetched when a host stopped or lost its
// connection.

import { copyOf } from "../broker/copy.ts";
import { nearsLimit } from "../broker/delivery_limit.ts";
import { publish } from "../broker/send.ts";
import { HEADER } from "../contract/header_names.ts";
import type { Case } from "./case.ts";

export function nearsDeliveryLimit({ deliveries, version }: Case): boolean {
  const stated = version.topology.queue.arguments["x-delivery-limit"];
  // Going to the back breaks a key's order, so that is left until the message would be lost.
  return nearsLimit(deliveries, stated, version.settings.ordered ? 0.9 : undefined);
}

/** Puts a copy at the back of the queue, uncharged. False if the queue does not take it. */
export async function renew(it: Case): Promise<boolean> {
  const { delivery: { session, signal }, version: { settings, topology } } = it;
  const copy = copyOf(it, settings.queue.name, { [HEADER.nextAttempt]: it.attempt }, session);
  return !await publish(session, { ...copy, target: topology.queue.name, delay: 0 }, signal);
}
