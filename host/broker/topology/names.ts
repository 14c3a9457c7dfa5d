// The names of Warren's own queues and exchanges. Messages wait under these across upgrades.

import { createHash } from "node:crypto";
import type { Target } from "../../api/message.ts";
import type { Settings } from "../../config/settings.ts";
import { utf8 } from "../../message/bytes.ts";

const MAX_NAME_BYTES = 255;

/** Where a waiting message lands when its wait is over, for a host to send it on. */
export const DUE_QUEUE = "warren.due";

/** Every host binds its copy of a broadcast queue here, under the queue's name. */
export const BROADCAST_EXCHANGE = "warren.broadcast";

export function delayQueue(milliseconds: number): string {
  return `warren.delay.${milliseconds}`;
}

export function replyQueue(id: string): string {
  return `warren.reply.${id}`;
}

/** See order_lock.ts. */
export function lockQueue(queue: string): string {
  return `warren.lock.${queue}`;
}

/** See held_queue.ts. */
export function heldQueue(queue: string): string {
  return `warren.held.${queue}`;
}

/** See store_marker.ts. */
export function markerQueue(queue: string): string {
  return `warren.store.${queue}`;
}

/** See exchange_watch.ts. */
export function watchExchange(exchange: string): string {
  return `warren.watch.${exchange}`;
}

export function deadQueue(queue: string): string {
  return `${queue}.dead`;
}

/** A host's name ends in twelve digits that no other run shares. */
export function broadcastQueue(queue: string, host: string): string {
  return `${BROADCAST_EXCHANGE}.${queue}.${host.slice(-12)}`;
}

/** Where to send a message so that it reaches this function and no other. */
export function targetOf({ queue, broadcast }: Pick<Settings, "queue" | "broadcast">): Target {
  return broadcast ? { exchange: BROADCAST_EXCHANGE, routingKey: queue.name } : queue.name;
}

/** Fanout. Every host binds its `hostQueue` here. */
export const FLEET_EXCHANGE = "warren.fleet";

/** Holds the record of the bindings that hosts have made. */
export const BINDINGS_QUEUE = "warren.bindings";

/** See fleet/host_queue.ts. */
export function hostQueue(id: string): string {
  return `warren.host.${id}`;
}

/** An exchange. See fleet/pause_marker.ts. */
export function pauseMarker(queue: string): string {
  return nameWith("warren.paused.", queue);
}

/** A name that would be too long for AMQP has a hash in place of `queue`. */
export function nameWith(prefix: string, queue: string): string {
  const fits = utf8(prefix + queue).length <= MAX_NAME_BYTES;
  return prefix + (fits ? queue : createHash("sha256").update(queue).digest("hex"));
}
