import { sleep } from "../async/sleep.ts";
import type { Endpoint } from "./endpoint.ts";

/**
 * Stops consuming, and resolves when no function has a message in flight. Until then each function
 * still serves local calls. A function with an HTTP route consumes until `gateway` resolves, since
 * the gateway's open requests go through its queue.
 */
export async function finishStarted(
  endpoints: readonly Endpoint[],
  gateway: Promise<unknown>,
): Promise<void> {
  await Promise.all(endpoints.map(async (endpoint) => {
    if (endpoint.version.settings.http) await gateway;
    await endpoint.stopConsuming();
  }));
  // All functions must be idle at one moment, since one that is idle now may yet be called.
  while (!endpoints.every(({ isIdle }) => isIdle)) await sleep(10);
}
