// Where a function's messages and dead letters are, so that any host can act on them.

import type { Target } from "../../../api/message.ts";
import type { Source } from "../../../broker/dead/dead_queue.ts";
import { targetOf } from "../../../broker/topology/names.ts";
import type { Sources } from "../sources.ts";

export interface Address {
  target: Target;
  source: Source;
  /** The function's own, in milliseconds. */
  timeout: number;
  /** For a workflow, the host that tells this, and the id of its store while that answers. */
  workflow?: { host: string; store?: string };
}

export function reportAddress({ host }: Sources, name: string): Address | "not loaded" | null {
  const deployment = host.deployments.get(name);
  if (!deployment) return null;
  if (!deployment.serving) return "not loaded";
  const { settings } = deployment.serving.definition;
  const { queue, broadcast, timeout } = settings;
  const { state } = host.store;
  const store = state.kind === "up" ? state.id : undefined;
  return {
    target: targetOf(settings),
    source: { queue: queue.name, broadcast },
    timeout,
    workflow: settings.workflow && { host: host.name, store },
  };
}
