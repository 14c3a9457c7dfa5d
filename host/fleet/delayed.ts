// How many messages wait for a retry or a delay. The delay queues serve the whole vhost.

import { ChannelPool } from "../broker/connection/channel_pool.ts";
import type { Session } from "../broker/connection/session.ts";
import { delayQueuesOf, WAITS } from "../broker/delay/delay_queues.ts";
import { depthOf } from "../broker/topology/inspect.ts";
import { delayQueue, DUE_QUEUE } from "../broker/topology/names.ts";

/** A set of delay queues is a number with a bit for each. */
export const ALL_DELAY_QUEUES = 2 ** WAITS.length - 1;

/** The delay queues that this host knows to exist. */
export function knownDelayQueues(session: Session): number {
  const known = delayQueuesOf(session)?.known;
  return WAITS.reduce((bits, wait, at) => known?.has(delayQueue(wait)) ? bits | 1 << at : bits, 0);
}

export async function countDelayed(session: Session, bits: number): Promise<number> {
  const queues = [DUE_QUEUE, ...WAITS.filter((_, at) => bits & 1 << at).map(delayQueue)];
  await using channels = new ChannelPool(session);
  const depths = await Promise.all(queues.map((queue) => depthOf(channels, queue)));
  return depths.reduce((sum, depth) => sum + (depth?.messageCount ?? 0), 0);
}
