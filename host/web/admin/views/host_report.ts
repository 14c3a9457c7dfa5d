// What one host reports of itself and its functions, for the overview.

import { describeBinding } from "../../../config/describe.ts";
import type { Deployment } from "../../../registry/deployment.ts";
import type { Tally } from "../../../workflow/browse.ts";
import { type CallReport, reportCall } from "./calls.ts";
import { type ErrorView, errorViewOf, excerpt } from "../excerpt.ts";
import { type History, type Period, STEP } from "../history.ts";
import { type Readiness, readinessOf, stateOf } from "../host_state.ts";
import { type FunctionQueues, queuesOf } from "../queue_depths.ts";
import { shownSummary } from "../runs/page.ts";
import type { Sources } from "../sources.ts";

/** In steps of the history. */
const MINUTE = 60_000 / STEP;
/** A trend is this many periods, of two steps each. */
export const TREND_LENGTH = 30;

export interface HostCondition {
  status: Readiness;
  /** Why the broker accepts no publishes. */
  blocked?: string;
  /** Why the store does not answer. */
  storeDown?: string;
  /** Why no edit is applied: a mistake in deno.json or a `.env`, with its file and line. */
  projectError?: string;
}

export interface HostReport extends HostCondition {
  functions: FunctionReport[];
}

export interface FunctionReport {
  name: string;
  file: string;
  binding?: string;
  queue?: string;
  queues: FunctionQueues[];
  /** As in `/readyz`. A later release may have other states. */
  state: string;
  /** The same on two hosts if they run the same code. */
  code?: string;
  /** Why it takes no messages. */
  cause?: string;
  /** Why its latest version does not serve. */
  problem?: ErrorView;
  inFlight: number;
  workers: number;
  lastMinute: Period | null;
  /** The last two minutes, as attempts and failures a second. Empty if nothing ran in them. */
  trend: [rate: number, errors: number][];
  lastFailure?: CallReport;
  /** Only a workflow has this. It is empty while its runs cannot be counted. */
  runs?: Partial<Tally>;
}

export async function reportHost({ host, history, tallies }: Sources): Promise<HostReport> {
  const functions = await Promise.all([...host.deployments.values()].map(async (each) => {
    const report = reportFunction(each, history);
    if (!each.serving?.definition.settings.workflow) return report;
    const { lastFailed, ...tally } = await tallies.of(each) ?? {};
    return { ...report, runs: { ...tally, lastFailed: lastFailed && shownSummary(lastFailed) } };
  }));
  return { ...conditionOf(host), functions };
}

export function conditionOf(
  { phase, broker, store, projectError }: Sources["host"],
): HostCondition {
  const error = projectError();
  return {
    status: readinessOf(phase(), broker),
    blocked: broker.current?.blocked,
    storeDown: store.state.kind === "down" ? excerpt(store.state.cause) : undefined,
    projectError: error && excerpt(error),
  };
}

function reportFunction(deployment: Deployment, history: History): FunctionReport {
  const { name, file, problem, serving } = deployment;
  const { stats, state, version, workers = 0 } = serving?.endpoint ?? {};
  const [lastFailure] = stats?.recentFailures.newestFirst() ?? [];
  const periods = stats ? history.periods(stats, TREND_LENGTH, 2) : [];
  return {
    name,
    file,
    binding: version && describeBinding(version.settings),
    queue: version?.settings.queue.name,
    queues: queuesOf(deployment),
    state: stateOf(deployment),
    code: serving?.definition.codeHash,
    cause: state?.kind === "failing" ? excerpt(state.cause) : undefined,
    problem: problem && errorViewOf(problem),
    inFlight: stats?.inFlight ?? 0,
    workers,
    lastMinute: stats ? history.periods(stats, 1, MINUTE)[0] : null,
    trend: periods.some(Boolean) ? periods.map((each) => [each?.rate ?? 0, each?.errors ?? 0]) : [],
    lastFailure: lastFailure && reportCall(name, lastFailure),
  };
}
