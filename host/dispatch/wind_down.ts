// A function that is finishing may still call another of this host's. If that one had stopped too,
// the call would wait out the shutdown. So each stays open for just as long as it is awaited.

import { sleep } from "../async/sleep.ts";
import { targetOf } from "../broker/names.ts";
import type { Target } from "../contract/message.ts";
import type { Endpoint } from "./endpoint.ts";

/** A `ctx.call` that waits for its reply. */
export interface OpenCall {
  /** The calling function's name. */
  caller: string;
  target: Target;
}

const GLANCE = 10;

/** One that was awaited stays open this many milliseconds longer, for its caller's next call. */
const LINGER = 500;

/**
 * Stops consuming, and resolves when no function has a message in hand. Those with a route stay open
 * until `gateway` resolves, since the requests that it holds may need them.
 */
export async function windDown(
  endpoints: readonly Endpoint[],
  awaited: ReadonlySet<OpenCall>,
  gateway: Promise<unknown>,
): Promise<void> {
  const open = endpoints.filter(({ state }) => state.kind !== "paused" && state.kind !== "stopped");
  const lastAwaited = new Map<Endpoint, { at: number; caller: string }>();
  let routing = true;
  gateway.then(() => routing = false);
  const isNeeded = (endpoint: Endpoint): boolean => {
    const call = [...awaited].find((call) => mayReach(call, endpoint));
    if (call) lastAwaited.set(endpoint, { at: performance.now(), caller: call.caller });
    if (call || (routing && endpoint.version.settings.http)) return true;
    const last = lastAwaited.get(endpoint);
    return !!last && performance.now() - last.at < LINGER &&
      endpoints.some(({ version, stats }) =>
        version.settings.name === last.caller && stats.inFlight
      );
  };
  while (true) {
    await Promise.all(open.map((endpoint) => {
      if (isNeeded(endpoint)) return endpoint.resume();
      if (endpoint.state.kind !== "paused") return endpoint.pause();
    }));
    if (!routing && endpoints.every(({ stats }) => stats.inFlight === 0)) return;
    await sleep(GLANCE);
  }
}

function mayReach({ caller, target }: OpenCall, { version: { settings } }: Endpoint): boolean {
  if (caller === settings.name) return false;
  if (JSON.stringify(target) === JSON.stringify(targetOf(settings))) return true;
  return typeof target !== "string" &&
    settings.bindings.some(({ exchange }) => exchange.name === target.exchange);
}
