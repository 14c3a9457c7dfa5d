// Takes connections from users' pools, and counts who is waiting for one.

import type { Pool } from "../../api/transaction.ts";
import type { Client } from "./client.ts";

const listenedTo = new WeakSet<Pool>();

/** By function, since the functions of a group may share a pool. */
const queued = new Map<string, number>();

/** `name` is that of the function which asks. */
export async function connect(pool: Pool, name: string): Promise<Client> {
  // Without a listener, pg throws an idle connection's error where nothing can catch it. It replaces
  // the connection by itself.
  if (!listenedTo.has(pool)) (pool as Pool & Client).on("error", () => {});
  listenedTo.add(pool);
  queued.set(name, queuedFor(name) + 1);
  try {
    return await pool.connect() as Client;
  } finally {
    queued.set(name, queuedFor(name) - 1);
  }
}

/** How many of a function's calls are waiting for a connection. */
export function queuedFor(name: string): number {
  return queued.get(name) ?? 0;
}
