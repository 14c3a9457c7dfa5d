// What an operator does to a running host or its vhost.

import assert from "node:assert/strict";
import { until } from "./wait.js";

const TOKEN = "a-token-for-tests";

/** The environment of a host that `tell` can reach. */
export const CONTROLLED = { WARREN_TOKEN: TOKEN };

/** Has `host` "pause" or "resume" one function. */
export async function tell(host, action, name) {
  const response = await fetch(`${await host.admin()}/api/${action}?name=${name}`, {
    method: "POST",
    headers: { authorization: `Bearer ${TOKEN}` },
  });
  assert.equal(response.status, 200, await response.text());
}

/** Sets a `delivery-limit` policy on the queues that match `pattern`. */
export function limitDeliveries(vhost, pattern, limit) {
  return vhost.api("PUT", `/policies/${vhost.name}/delivery-limit`, {
    pattern,
    "apply-to": "queues",
    definition: { "delivery-limit": limit },
  });
}

/** Waits until `queue` has exactly `count` consumers. */
export function consumersOf(peer, queue, count) {
  return until(
    `${count} consumers of ${queue}`,
    async () => (await peer.channel.checkQueue(queue)).consumerCount === count,
  );
}
