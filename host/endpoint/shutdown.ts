import { sleep } from "../async/sleep.ts";
import type { Endpoint } from "./endpoint.ts";

/**
 * Stops consuming, and resolves when no function has a message in hand. Until then each still serves
 * the calls of the others. Those with a route consume until `gateway` resolves, since the requests
 * that it holds go through their queues.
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
