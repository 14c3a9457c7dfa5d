// From RabbitMQ 4.0, a quorum queue drops a message after 20 deliveries, whatever became of them.
// A copy starts again from none.

import { compare, type Declare } from "./inspect.ts";
import type { Session } from "./session.ts";
import { OWN_QUORUM } from "./topology.ts";

const BROKER_DEFAULT = 20;

/** `stated` is the queue's x-delivery-limit, if it has one. `share` of it may be used up. */
export function nearsLimit(deliveries: number, stated: unknown, share: number = 0.5): boolean {
  const limit = Number(stated);
  return deliveries > 0 && deliveries >= (limit >= 0 ? limit : BROKER_DEFAULT) * share;
}

/** The x-delivery-limit of a quorum queue that exists, if it has one and the broker tells. */
export async function statedLimit(session: Session, queue: string): Promise<unknown> {
  const declare: Declare = (channel, traits) => channel.assertQueue(queue, { arguments: traits });
  const comparison = await compare(session, declare, OWN_QUORUM);
  if (comparison.kind === "agrees") return OWN_QUORUM["x-delivery-limit"];
  const differs = comparison.kind === "conflicts" && comparison.trait === "x-delivery-limit";
  return differs ? comparison.current : undefined;
}
