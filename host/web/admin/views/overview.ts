// The overview: the reports of all hosts added up, with the broker's counts.

import { describeAddress } from "../../../broker/connection/address.ts";
import type { HostView } from "../../../fleet/mod.ts";
import { overallState } from "../../../fleet/report.ts";
import { newestFirst } from "./calls.ts";
import { type Rates, ratesOf, sum } from "../history.ts";
import {
  conditionOf,
  type FunctionReport,
  type HostCondition,
  type HostReport,
  TREND_LENGTH,
} from "./host_report.ts";
import type { Readiness } from "../host_state.ts";
import type { DepthReading, Depths } from "../queue_depths.ts";
import { type Gathered, type Sources, withHosts } from "../sources.ts";

/** What some functions or hosts are doing, taken together. */
export interface Load {
  inFlight: number;
  workers: number;
  lastMinute: Rates;
}

/** One function on one host. */
export interface Instance
  extends Load, Pick<FunctionReport, "state" | "code" | "cause" | "problem"> {
  host: string;
}

/** One function on all hosts. */
export interface Summary
  extends
    Load,
    Depths,
    Pick<FunctionReport, "name" | "file" | "binding" | "queue" | "state" | "lastFailure" | "runs"> {
  instances: Instance[];
  mixedCode: boolean;
  trend: FunctionReport["trend"];
}

export interface HostRow
  extends Omit<HostView, "gone">, Omit<HostCondition, "status">, Partial<Load> {
  status: Readiness | "no answer" | "gone";
  /** Why there is no answer. */
  error?: string;
}

/** The fields of `HostCondition` are those of the host that serves the page. */
export interface Overview extends HostCondition {
  name: string;
  now: number;
  broker?: string;
  /** Whether the broker has left some or all of this host's questions about queues unanswered. */
  late?: DepthReading["late"];
  /** Messages that wait in the broker for a retry or a delay. */
  delayed?: number;
  hosts: HostRow[];
  functions: Summary[];
}

export async function overviewOf(
  { host, queues }: Sources,
  gathered: Gathered<HostReport>,
): Promise<Overview> {
  const reports = withHosts(gathered, ({ functions }) => functions);
  const [depths, delayed] = await Promise.all([
    queues.read(reports.flatMap(({ queues }) => queues)),
    host.fleet.delayed(),
  ]);
  return {
    name: host.name,
    now: Date.now(),
    ...conditionOf(host),
    broker: host.broker.current && describeAddress(host.broker.current.address),
    late: depths.late,
    delayed,
    hosts: host.fleet.hosts().flatMap((view) => hostRowOf(view, gathered) ?? []),
    functions: [...Map.groupBy(reports, ({ name }) => name).values()]
      .map((reports) => summaryOf(reports, depths))
      .sort((a, b) => a.name < b.name ? -1 : 1),
  };
}

/** Undefined for a host that has joined since the question was asked. */
function hostRowOf(
  { gone, ...view }: HostView,
  { answers, unanswered }: Gathered<HostReport>,
): HostRow | undefined {
  if (gone) return { ...view, status: "gone" };
  const error = unanswered.find(({ host }) => host === view.name)?.error;
  if (error !== undefined) return { ...view, status: "no answer", error };
  const report = answers.find(({ host }) => host === view.name)?.answer;
  if (!report) return undefined;
  const { functions, ...condition } = report;
  return { ...view, ...condition, ...loadOf(functions) };
}

function summaryOf(reports: (FunctionReport & { host: string })[], depths: DepthReading): Summary {
  const { name, file, binding, queue } = reports.find(({ queue }) => queue) ?? reports[0];
  const trend = Array.from({ length: TREND_LENGTH }, (_, period): Summary["trend"][0] => [
    sum(reports.map(({ trend }) => trend[period]?.[0] ?? 0)),
    sum(reports.map(({ trend }) => trend[period]?.[1] ?? 0)),
  ]);
  const instances = reports.map((report) => {
    const { host, state, code, cause, problem } = report;
    return { host, state, code, cause, problem, ...loadOf([report]) };
  });
  return {
    name,
    file,
    binding,
    queue,
    ...depths.of(reports.flatMap(({ queues }) => queues)),
    ...loadOf(reports),
    state: overallState(reports.map(({ state }) => state)),
    instances,
    mixedCode: new Set(reports.flatMap(({ code }) => code ?? [])).size > 1,
    trend,
    lastFailure: newestFirst(reports.flatMap(({ lastFailure }) => lastFailure ?? []))[0],
    runs: (reports.find(({ runs }) => runs?.counts) ?? reports.find(({ runs }) => runs))?.runs,
  };
}

function loadOf(reports: FunctionReport[]): Load {
  return {
    inFlight: sum(reports.map(({ inFlight }) => inFlight)),
    workers: sum(reports.map(({ workers }) => workers)),
    lastMinute: ratesOf(reports.map(({ lastMinute }) => lastMinute)),
  };
}
