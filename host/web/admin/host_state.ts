// What state the host and each of its functions is in.

import type { Broker } from "../../broker/connection/broker.ts";
import type { Host } from "../../dispatch/version.ts";
import type { EndpointState } from "../../endpoint/state.ts";
import type { Fleet } from "../../fleet/mod.ts";
import type { Deployment } from "../../registry/deployment.ts";
import type { Registry } from "../../registry/registry.ts";

/** The host, as the admin server sees it. */
export interface RunningHost extends Pick<Host, "name" | "broker" | "caller" | "store"> {
  deployments: Registry["deployments"];
  fleet: Fleet;
  phase(): Phase;
  projectError(): Registry["problem"];
}

export type Phase = "starting" | "running" | "draining";
export type Readiness = "ready" | "starting" | "disconnected" | "blocked" | "draining";

/** "broken": no version of it has loaded. */
export type FunctionState = EndpointState["kind"] | "loading" | "broken";

export function readinessOf(phase: Phase, { current }: Broker): Readiness {
  if (phase === "draining") return phase;
  if (!current) return "disconnected";
  if (current.blocked !== undefined) return "blocked";
  return phase === "running" ? "ready" : phase;
}

export function stateOf({ serving, problem }: Deployment): FunctionState {
  return serving?.endpoint.state.kind ?? (problem ? "broken" : "loading");
}

/** The answer to /readyz. It needs no token, so it holds no error's text. */
export function readyResponse({ broker, deployments, store, phase }: RunningHost): Response {
  const status = readinessOf(phase(), broker);
  const functions = Object.fromEntries(
    [...deployments].map(([name, deployment]) => [name, stateOf(deployment)]),
  );
  return Response.json({ status, store: store.state.kind, functions }, {
    status: status === "ready" ? 200 : 503,
  });
}
