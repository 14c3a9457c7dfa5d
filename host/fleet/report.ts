// What a host says of its functions when asked, and the view that all hosts' reports add up to.

import { z } from "zod";
import type { Deployment } from "../registry/deployment.ts";
import { heartbeatSchema, nameSchema } from "./protocol.ts";
import { MAX_HOSTS } from "./questions.ts";

export const REPORT = "report";

const MAX_CAUSE = 300;

const functionSchema = z.object({
  name: nameSchema,
  /** As in `/readyz`. A later release may have other states. */
  state: z.string().max(32),
  /** Why it is failing, or why its latest version does not serve. */
  cause: z.string().max(2 * MAX_CAUSE).optional(),
  /** These are missing if no version has loaded. `source` is this host's own for a broadcast. */
  queue: nameSchema.optional(),
  source: nameSchema.optional(),
  code: z.string().max(64).optional(),
  workflow: z.boolean().optional(),
});

export const reportSchema = z.object({
  heartbeat: heartbeatSchema,
  functions: z.array(functionSchema).max(10_000),
  /** The other hosts of its project. */
  peers: z.array(z.object({ name: nameSchema, gone: z.boolean() })).max(MAX_HOSTS),
  /** Where its store is, without credentials. It has an `id` while it answers. */
  store: z.object({ name: z.string().max(4096), id: nameSchema.optional() }).optional(),
});

export type Report = z.output<typeof reportSchema>;
export type FunctionReport = z.output<typeof functionSchema>;

/** One function on all hosts that have it. */
export interface FunctionView {
  name: string;
  /** The state that tells most about whether its messages are taken. */
  state: string;
  /** Not all hosts have the same `code`. */
  mixedCode: boolean;
  hosts: (Omit<FunctionReport, "name"> & { host: string })[];
}

/** A function that serves anywhere is serving. States that are not listed come last. */
const PRECEDENCE = ["serving", "throttled", "paused", "tripped", "failing", "standby", "waiting"];

export function functionReportOf({ name, serving, problem }: Deployment): FunctionReport {
  const state = serving?.endpoint.state;
  const queue = serving?.definition.settings.queue.name;
  const source = serving?.endpoint.version.topology.queue.name;
  return {
    name,
    state: state?.kind ?? (problem ? "broken" : "loading"),
    cause: (state?.kind === "failing" ? state.cause : problem?.message)?.slice(0, MAX_CAUSE),
    queue,
    source: source === queue ? undefined : source,
    code: serving?.definition.codeHash,
    workflow: serving?.definition.settings.workflow && true,
  };
}

/** A function's state, given its state on each host. */
export function overallState(states: readonly string[]): string {
  const rank = (state: string): number => PRECEDENCE.indexOf(state) + 1 || PRECEDENCE.length + 1;
  return states.toSorted((a, b) => rank(a) - rank(b))[0];
}

/** Sorted by name. */
export function functionViewsOf(reports: readonly Report[]): FunctionView[] {
  const all = reports.flatMap(({ heartbeat, functions }) =>
    functions.map((report) => ({ ...report, host: heartbeat.name }))
  );
  return [...Map.groupBy(all, ({ name }) => name)].map(([name, found]) => ({
    name,
    state: overallState(found.map(({ state }) => state)),
    mixedCode: new Set(found.flatMap(({ code }) => code ?? [])).size > 1,
    hosts: found.map(({ name: _, ...rest }) => rest).sort((a, b) => a.host < b.host ? -1 : 1),
  })).sort((a, b) => a.name < b.name ? -1 : 1);
}

/** The queues that hosts say the function called `name` has. */
export function queuesOf(name: string, views: readonly FunctionView[]): string[] {
  const hosts = views.find((view) => view.name === name)?.hosts ?? [];
  return [...new Set(hosts.flatMap(({ queue }) => queue ?? []))];
}
