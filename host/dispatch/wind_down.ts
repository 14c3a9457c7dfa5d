// A function that is finishing may still call another of this host's. If that one had stopped too,
// the call would wait out the shutdown. So each stays open for just as long as it is awaited.

import { targetOf } from "../broker/names.ts";
import type { Target } from "../contract/message.ts";
import { pause } from "../contract/waiting.ts";
import type { Endpoint } from "./endpoint.ts";

/** A `ctx.call` that waits for its reply. */
export interface OpenCall {
  /** The calling function's name. */
  caller: string;
  target: Target;
}

const GLANCE = 10;

/** Stops consuming, and resolves when no function has a message in hand. */
export async function windDown(
  endpoints: readonly Endpoint[],
  awaited: ReadonlySet<OpenCall>,
): Promise<void> {
  const open = endpoints.filter(({ state }) => state.kind !== "paused" && state.kind !== "stopped");
  while (true) {
    await Promise.all(open.map((endpoint) => {
      if ([...awaited].some((call) => mayReach(call, endpoint))) return endpoint.resume();
      if (endpoint.state.kind !== "paused") return endpoint.pause();
    }));
    if (endpoints.every(({ stats }) => stats.inFlight === 0)) return;
    await pause(GLANCE);
  }
}

function mayReach({ caller, target }: OpenCall, { version: { settings } }: Endpoint): boolean {
  if (caller === settings.name) return false;
  if (JSON.stringify(target) === JSON.stringify(targetOf(settings))) return true;
  return typeof target !== "string" &&
    settings.bindings.some(({ exchange }) => exchange.name === target.exchange);
}
