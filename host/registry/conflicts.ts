import { routeShape } from "../config/route.ts";
import { sharedRouteError } from "./definition.ts";
import type { Deployment } from "./deployment.ts";

/** For each deployment whose candidate cannot have its queue, the others that want or keep that queue. */
export function queueConflicts(deployments: readonly Deployment[]): Map<Deployment, Deployment[]> {
  const claims = Map.groupBy(deployments, (deployment) => deployment.queue);
  const rivals = new Map<Deployment, Deployment[]>();
  const unchecked = deployments.filter(({ candidate }) => candidate);
  for (const deployment of unchecked) {
    const held = deployment.serving?.definition.settings.queue.name;
    const others = claims.get(deployment.queue)!.filter((other) => other !== deployment);
    if (
      !deployment.candidate || rivals.has(deployment) || held === deployment.queue ||
      others.length === 0
    ) continue;
    rivals.set(deployment, others);
    if (held === undefined) continue;
    // It cannot move, so its last good version keeps the queue that it meant to leave.
    const heirs = claims.get(held) ?? [];
    claims.set(held, [...heirs, deployment]);
    unchecked.push(...heirs);
  }
  return rivals;
}

/** An error if another function has the route of the deployment's candidate. One that has it keeps it. */
export function routeConflictOf(
  deployment: Deployment,
  deployments: readonly Deployment[],
): Error | undefined {
  const [wanted, held] = [
    deployment.candidate?.settings,
    deployment.serving?.definition.settings.http,
  ];
  if (!wanted?.http || (held && routeShape(held) === routeShape(wanted.http))) return undefined;
  return sharedRouteError(wanted, deployments.filter((other) => other !== deployment));
}
