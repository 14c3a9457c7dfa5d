import type { Session } from "../broker/connection/session.ts";

/** What a queue's keys start with in the store, which may serve several vhosts. */
export function scopeOf({ address }: Pick<Session, "address">, queue: string): string {
  return `${encodeURIComponent(address.vhost)}:${encodeURIComponent(queue.toWellFormed())}`;
}
