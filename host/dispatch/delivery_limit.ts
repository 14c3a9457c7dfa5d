// A quorum queue also counts deliveries that were only prefetched when a host stopped or lost its
// connection.

import { copyOf } from "../broker/copy.ts";
import { nearsLimit } from "../broker/delivery_limit.ts";
import { type Obstacle, publish } from "../broker/send.ts";
import { HEADER } from "../contract/header_names.ts";
import type { Case } from "./case.ts";

/** AMQP does not show policies, so a limit as low as this is assumed. */
const UNSEEN_LIMIT = 3;

export function nearsDeliveryLimit({ deliveries, version, flow }: Case): boolean {
  const stated = version.topology.queue.arguments["x-delivery-limit"];
  // Going to the back breaks a key's order, so that is left until the message would be lost.
  if (version.settings.ordered) return nearsLimit(deliveries, stated ?? flow.deliveryLimit, 0.9);
  return deliveries >= UNSEEN_LIMIT || nearsLimit(deliveries, stated);
}

/** Puts a copy at the back of the queue, uncharged. False if the queue does not take it. */
export async function renew(it: Case): Promise<boolean> {
  const { delivery: { session, signal }, version: { settings, topology } } = it;
  const marks = { [HEADER.nextAttempt]: it.attempt, [HEADER.redelivered]: true };
  const copy = copyOf(it, settings.queue.name, marks, session);
  const send = (delay: number): Promise<Obstacle | undefined> =>
    publish(session, { ...copy, target: topology.queue.name, delay }, signal);
  const obstacle = await send(0);
  // A delayed message waits in the broker for as long as its queue is full.
  return !(obstacle?.kind === "full" ? await send(1) : obstacle);
}
