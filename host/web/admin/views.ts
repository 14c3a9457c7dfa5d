// What the dashboard is told about the host and its functions.

import { formatDuration, formatSize } from "../../api/units.ts";
import { describeAddress } from "../../broker/connection/address.ts";
import { describeBinding } from "../../config/describe.ts";
import type { Binding, Settings } from "../../config/settings.ts";
import type { RecentCall } from "../../dispatch/stats.ts";
import { readable } from "../../message/bytes.ts";
import { ENVELOPES } from "../../message/envelopes/mod.ts";
import type { Deployment } from "../../registry/deployment.ts";
import type { List, Sandbox } from "../../workers/permissions.ts";
import {
  type FunctionState,
  type Readiness,
  readinessOf,
  stateOf,
  type Subject,
} from "./condition.ts";
import { exampleOf } from "./example.ts";
import { type Figures, type History, STEP, STEPS } from "./history.ts";
import { excerpt, type Journal } from "./journal.ts";
import type { Depths, Queues } from "./queues.ts";

export interface Sources {
  subject: Subject;
  queues: Queues;
  history: History;
  journal: Journal;
}

export interface Overview {
  name: string;
  /** The host's clock, which every other time is by. */
  now: number;
  status: Readiness;
  broker?: string;
  /** Why the broker accepts no publishes. */
  blocked?: string;
  /** Why the store does not answer. */
  storeDown?: string;
  functions: Summary[];
}

export interface Summary extends Depths {
  name: string;
  file: string;
  state: FunctionState;
  /** Why it takes no messages. */
  cause?: string;
  /** Why its latest version does not serve. */
  problem?: { message: string; stack?: string };
  binding?: string;
  queue?: string;
  routes: { kind: "exchange" | "http" | "schedule"; from: string; type?: string; key: string }[];
  inFlight: number;
  workers: number;
  lastMinute: Figures;
  /** The last two minutes, as attempts and failures a second. */
  trend: [rate: number, errors: number][];
  lastFailure?: RecentCall;
}

export interface Detail {
  /** The last five minutes. */
  series: Figures[];
  recent: RecentCall[];
  failures: RecentCall[];
  config: [name: string, value: string][];
  permissions: [name: string, value: string][];
  /** A JSON body that follows its input schema. */
  example?: string;
}

const MINUTE = 60_000 / STEP;

export async function overviewOf({ subject, queues, history }: Sources): Promise<Overview> {
  const { name, broker, store } = subject;
  const deployments = [...subject.deployments.values()].sort((a, b) => a.name < b.name ? -1 : 1);
  const depths = await queues.depths(
    deployments.map((it) => it.serving?.endpoint.version.topology),
  );
  return {
    name,
    now: Date.now(),
    status: readinessOf(subject.phase(), broker),
    broker: broker.current && describeAddress(broker.current.address),
    blocked: broker.current?.blocked,
    storeDown: store.state.kind === "down" ? excerpt(store.state.cause) : undefined,
    functions: deployments.map((deployment, index) => ({
      ...summaryOf(deployment, history),
      ...depths[index],
    })),
  };
}

function summaryOf(deployment: Deployment, history: History): Summary {
  const { name, file, problem, serving } = deployment;
  const { stats, state, workers = 0 } = serving?.endpoint ?? {};
  const settings = serving?.definition.settings;
  const [lastFailure] = stats?.recentFailures.newestFirst() ?? [];
  return {
    name,
    file,
    state: stateOf(deployment),
    workers,
    inFlight: stats?.inFlight ?? 0,
    cause: state?.kind === "failing" ? excerpt(state.cause) : undefined,
    problem: problem && shownError(problem),
    binding: settings && describeBinding(settings),
    queue: settings?.queue.name,
    routes: settings ? routesOf(settings) : [],
    lastMinute: stats ? history.series(stats, 1, MINUTE)[0] : { rate: 0, errors: 0 },
    trend: stats ? history.series(stats, MINUTE, 2).map(({ rate, errors }) => [rate, errors]) : [],
    lastFailure: lastFailure && shownCall(lastFailure),
  };
}

function routesOf({ bindings, http, schedule }: Settings): Summary["routes"] {
  const bound = (binding: Binding): Summary["routes"][0] => {
    const { name: from, type } = binding.exchange;
    return { kind: "exchange", from, type, key: type === "fanout" ? "" : keyOf(binding) };
  };
  const routes = bindings.map(bound);
  if (http) routes.push({ kind: "http", from: "Gateway", key: `${http.method} ${http.path}` });
  if (schedule) routes.push({ kind: "schedule", from: "Clock", key: schedule.cron });
  return routes;
}

function keyOf({ routingKey, arguments: match }: Binding): string {
  return match ? Object.entries(match).map((pair) => pair.join("=")).join(" ") : routingKey;
}

export function detailOf(serving: NonNullable<Deployment["serving"]>, history: History): Detail {
  const { definition: { settings, schemas, program }, endpoint: { stats } } = serving;
  const data = schemas.input && exampleOf(schemas.input);
  const example = settings.envelope
    ? ENVELOPES[settings.envelope].example(settings.name, data)
    : data;
  return {
    series: history.series(stats, STEPS / 2, 2),
    recent: stats.recent.newestFirst().map(shownCall),
    failures: stats.recentFailures.newestFirst().map(shownCall),
    config: configOf(settings),
    permissions: permissionsOf(program.sandbox),
    example: JSON.stringify(example, null, 2),
  };
}

function shownError({ message, stack }: { message: string; stack?: string }): Summary["problem"] {
  return { message: excerpt(message), stack: stack && excerpt(stack, 4000) };
}

function shownCall(call: RecentCall): RecentCall {
  const { failure } = call;
  return {
    ...call,
    messageId: readable(call.messageId),
    failure: failure && { ...failure, ...shownError(failure) },
  };
}

const DURATIONS = ["timeout", "idle", "delay", "maxDelay", "ttl", "per", "wait"];
const SIZES = ["memory", "maxBody"];

function configOf({ name: _, usesStore: _store, bindings, ...rest }: Settings): Detail["config"] {
  const show = (key: string, value: unknown): string => {
    if (typeof value === "number" && DURATIONS.includes(key)) return formatDuration(value);
    if (typeof value === "number" && SIZES.includes(key)) return formatSize(value);
    if (typeof value !== "object") return String(value);
    return rows(value!).map((row) => row.join(": ")).join(", ");
  };
  const rows = (object: object): Detail["config"] =>
    Object.entries(object).filter(([, value]) => value !== undefined)
      .map(([key, value]): [string, string] => [key, show(key, value)]).filter(([, text]) => text);
  const { queue, ...others } = rest;
  const keys = bindings.map(keyOf).join(", ");
  return rows({ queue, exchange: bindings[0]?.exchange, routingKey: keys, ...others });
}

/** Of the variables, only the names: their values are secrets. */
function permissionsOf({ rules, variables }: Sandbox): Detail["permissions"] {
  const show = (list: List): string => list === true ? "all" : (list || []).join("\n");
  const granted = Object.entries(rules).map(([kind, { allow, deny }]): [string, string] => {
    const except = show(allow) && show(deny) && `\nexcept\n${show(deny)}`;
    return [kind, (show(allow) || "none") + except];
  });
  return [["env", Object.keys(variables).join("\n") || "none"], ...granted];
}
