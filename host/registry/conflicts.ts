// Two functions can share neither a queue nor an HTTP route. The one that has it keeps it.

import { formatRoute, routeShape } from "../config/route.ts";
import type { Settings } from "../config/settings.ts";

/** A function, with the settings that it serves under or is about to, and those that it asks for. */
export interface Claimant {
  file: string;
  granted?: Settings;
  wanted?: Settings;
}

/** Something that only one function can have. */
interface Claim {
  key: string;
  refusal(otherFiles: string): string;
}

function claimsOf(settings: Settings | undefined): Claim[] {
  if (!settings) return [];
  const { queue: { name }, http } = settings;
  const queue: Claim = {
    key: `queue ${name}`,
    refusal: (files) =>
      `config.queue "${name}" is also the queue of ${files}. Each function needs its own; ` +
      "to give both the same messages, give them the same routingKey",
  };
  const routes = (http?.routes ?? []).map((route): Claim => ({
    key: `route ${routeShape(route)}`,
    refusal: (files) => `config.http "${formatRoute(route)}" is also the route of ${files}`,
  }));
  return [queue, ...routes];
}

/** For each function that cannot have what it wants, the reason. */
export function conflictsAmong<Each extends Claimant>(all: readonly Each[]): Map<Each, Error> {
  const claimants = new Map<string, Set<Each>>();
  const enter = (claimant: Each, { key }: Claim): Set<Each> => {
    claimants.set(key, claimants.get(key) ?? new Set());
    return claimants.get(key)!.add(claimant);
  };
  for (const one of all) for (const claim of claimsOf(one.wanted ?? one.granted)) enter(one, claim);

  const conflicts = new Map<Each, Error>();
  const unchecked = [...all];
  for (const one of unchecked) {
    if (!one.wanted || conflicts.has(one)) continue;
    const held = claimsOf(one.granted);
    const contested = claimsOf(one.wanted).find(({ key }) =>
      claimants.get(key)!.size > 1 && !held.some((claim) => claim.key === key)
    );
    if (!contested) continue;
    const others = [...claimants.get(contested.key)!].filter((other) => other !== one);
    conflicts.set(
      one,
      new TypeError(contested.refusal(others.map(({ file }) => file).join(" and "))),
    );
    // Its last good version keeps what it meant to give up, which another may have been about to take.
    for (const claim of held) unchecked.push(...enter(one, claim));
  }
  return conflicts;
}
