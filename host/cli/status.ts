import { formatDuration } from "../api/units.ts";
import { ChannelPool, type Lender } from "../broker/connection/channel_pool.ts";
import type { Session } from "../broker/connection/session.ts";
import { isPaused } from "../broker/fleet/pause_marker.ts";
import { depthOf } from "../broker/topology/inspect.ts";
import { deadQueue } from "../broker/topology/names.ts";
import { ALL_DELAY_QUEUES, countDelayed } from "../fleet/delayed.ts";
import { RemoteFleet } from "../fleet/remote.ts";
import { type FunctionView, functionViewsOf, type Report } from "../fleet/report.ts";
import { type Finding, loadAll } from "../registry/load_all.ts";
import { readProject } from "../registry/project.ts";
import { BROKER_OPTIONS, withBroker } from "./addressing.ts";
import { columns, type Command, type Invocation } from "./command.ts";
import { placeOf } from "./settings.ts";
import { complain, oneLine, print } from "./terminal.ts";

interface FunctionStatus extends FunctionView {
  /** Null if its queue is not known, or the broker does not tell. */
  waiting: number | null;
  dead: number | null;
}

interface Status {
  hosts: { name: string; version: string; uptime: number }[];
  /** Hosts that others have heard from, and that neither answer nor have said goodbye. */
  gone: { name: string }[];
  functions: FunctionStatus[];
  delayed: number;
}

export const command: Command = {
  words: "",
  about: "Shows every running host and every function, with its state and its backlog.",
  options: {
    all: { help: "Include the hosts of other projects in the vhost" },
    json: { help: "Print JSON" },
    ...BROKER_OPTIONS,
  },
  run: (invocation) =>
    withBroker(invocation, async (broker) => {
      const session = await broker.session();
      const status = await statusOf(session, invocation);
      print(invocation.has("json") ? JSON.stringify(status, null, 2) : describe(status));
      if (!session.blocked) return 0;
      complain("The broker accepts no publishes, so the hosts cannot be asked.");
      return 1;
    }),
};

async function statusOf(session: Session, invocation: Invocation): Promise<Status> {
  const fleet = await RemoteFleet.open(session);
  const [everyone, delayed] = await Promise.all([
    fleet.reports(invocation.has("all")),
    countDelayed(session, ALL_DELAY_QUEUES),
  ]);
  const own = invocation.has("all") ? everyone : fleet.ofOwnProject(everyone);
  // Loading every function takes a while, so the files are read only if the login finds no host.
  const local = own.length > 0 ? [] : await loadAll(readProject(placeOf(invocation)));
  const reports = own.length > 0 ? own : servingAnyOf(local, everyone);

  await using channels = new ChannelPool(session);
  const functions = reports.length > 0
    ? functionViewsOf(reports).map((view) => withCounts(channels, view, view.hosts))
    : local.map((finding) => unserved(session, channels, finding));
  const hosts = reports.map(({ heartbeat: { name, version, uptime } }) => (
    { name, version, uptime }
  ));
  const known = new Set(reports.flatMap(({ peers }) => peers.map(({ name }) => name)));
  const gone = known.difference(new Set(everyone.map(({ heartbeat }) => heartbeat.name)));
  return {
    hosts,
    gone: [...gone].sort().map((name) => ({ name })),
    functions: await Promise.all(functions),
    delayed,
  };
}

/** Outside a project, that is every host. */
function servingAnyOf(local: readonly Finding[], reports: Report[]): Report[] {
  if (local.length === 0) return reports;
  const queues = new Set(local.flatMap(({ definition }) => definition?.settings.queue.name ?? []));
  return reports.filter(({ functions }) => functions.some(({ queue }) => queues.has(queue!)));
}

async function unserved(
  session: Session,
  channels: Lender,
  { name, definition }: Finding,
): Promise<FunctionStatus> {
  const queue = definition?.settings.queue.name;
  const idle = session.blocked ? "unknown" : "stopped";
  const state = queue === undefined ? "broken" : await isPaused(session, queue) ? "paused" : idle;
  return await withCounts(channels, { name, state, mixedCode: false, hosts: [] }, [{ queue }]);
}

async function withCounts(
  channels: Lender,
  { name, state, ...rest }: FunctionView,
  places: readonly { queue?: string; source?: string }[],
): Promise<FunctionStatus> {
  const total = async (queues: string[]): Promise<number | null> => {
    if (queues.length === 0) return null;
    const depths = await Promise.all([...new Set(queues)].map((queue) => depthOf(channels, queue)));
    return depths.reduce((sum, depth) => sum + (depth?.messageCount ?? 0), 0);
  };
  const [waiting, dead] = await Promise.all([
    places.flatMap(({ queue, source }) => source ?? queue ?? []),
    places.flatMap(({ queue }) => queue === undefined ? [] : deadQueue(queue)),
  ].map((queues) => total(queues).catch(() => null)));
  return { name, state, waiting, dead, ...rest };
}

function describe({ hosts, gone, functions, delayed }: Status): string {
  const table = (rows: unknown[][]): string =>
    columns(rows.map((row) => row.map((cell) => oneLine(`${cell ?? "-"}`))));
  const hostRows = [
    ...hosts.map(({ name, version, uptime }) => [name, version, roughly(uptime)]),
    ...gone.map(({ name }) => [name, undefined, "gone"]),
  ];
  const functionRows = functions.map((it) => [it.name, statesOf(it), it.waiting, it.dead]);
  return [
    hostRows.length > 0 ? table([["HOST", "VERSION", "UP"], ...hostRows]) : "No host answers.",
    functions.length > 0 && table([["FUNCTION", "STATE", "WAITING", "DEAD"], ...functionRows]),
    functions.flatMap(notesOn).map(oneLine).join("\n"),
    `Waiting for a retry or a delay: ${delayed}`,
  ].filter(Boolean).join("\n\n");
}

/** Such as "serving on 2, failing on 1". */
function statesOf({ state, hosts }: FunctionView): string {
  const counts = [...Map.groupBy(hosts, ({ state }) => state)];
  return counts.map(([state, { length }]) => `${state} on ${length}`).join(", ") || state;
}

function notesOn({ name, hosts, mixedCode }: FunctionView): string[] {
  const hostsBy = (key: "code" | "cause"): [string, string][] =>
    [...Map.groupBy(hosts.filter((it) => it[key]), (it) => it[key]!)]
      .map(([value, found]) => [value, found.map(({ host }) => host).join(", ")]);
  const codes = hostsBy("code").map(([code, names]) => `${code} on ${names}`).join("; ");
  return [
    ...mixedCode ? [`${name} runs different code: ${codes}`] : [],
    ...hostsBy("cause").map(([cause, names]) => `${name} on ${names}: ${cause}`),
  ];
}

/** In whole units of the largest kind that it has two of. */
function roughly(milliseconds: number): string {
  const unit = [864e5, 36e5, 6e4].find((size) => milliseconds >= 2 * size) ?? 1000;
  return formatDuration(Math.max(1, Math.floor(milliseconds / unit)) * unit);
}
