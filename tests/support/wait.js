import { setTimeout as sleep } from "node:timers/promises";

/** Only ends a test that would otherwise hang. No test passes or fails by its speed. */
export const WAIT_LIMIT = 45_000;

/** Resolves with the first truthy value of `check`. `what` may be a function, to say more. */
export async function until(what, check, limit = WAIT_LIMIT) {
  const deadline = Date.now() + limit;
  while (true) {
    const value = await check();
    if (value) return value;
    if (Date.now() > deadline) {
      throw new Error(`Gave up waiting for ${typeof what === "function" ? what() : what}`);
    }
    await sleep(15);
  }
}
