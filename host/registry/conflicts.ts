import { routeShape } from "../config/route.ts";
import { sharedRouteError } from "./definition.ts";
import type { Slot } from "./deployment.ts";

/** For each slot whose candidate cannot have its queue, the others that want or keep that queue. */
export function rivalsOf(slots: readonly Slot[]): Map<Slot, Slot[]> {
  const claims = Map.groupBy(slots, (slot) => slot.queue);
  const rivals = new Map<Slot, Slot[]>();
  const unchecked = slots.filter(({ candidate }) => candidate);
  for (const slot of unchecked) {
    const held = slot.serving?.definition.settings.queue.name;
    const others = claims.get(slot.queue)!.filter((other) => other !== slot);
    if (!slot.candidate || rivals.has(slot) || held === slot.queue || others.length === 0) continue;
    rivals.set(slot, others);
    if (held === undefined) continue;
    // It cannot move, so its last good version keeps the queue that it meant to leave.
    const heirs = claims.get(held) ?? [];
    claims.set(held, [...heirs, slot]);
    unchecked.push(...heirs);
  }
  return rivals;
}

/** An error if another function has the route of the slot's candidate. One that has it keeps it. */
export function routeConflictOf(slot: Slot, slots: readonly Slot[]): Error | undefined {
  const [wanted, held] = [slot.candidate?.settings, slot.serving?.definition.settings.http];
  if (!wanted?.http || (held && routeShape(held) === routeShape(wanted.http))) return undefined;
  return sharedRouteError(wanted, slots.filter((other) => other !== slot));
}
