// Which exchanges and keys lead to which functions, and which of them one message would reach.

import type { ExchangeType } from "../../../api/config.ts";
import { sleep } from "../../../async/sleep.ts";
import type { Session } from "../../../broker/connection/session.ts";
import { leadsTo } from "../../../broker/topology/routing.ts";
import { exchangeTypeOf } from "../../../broker/topology/topology.ts";
import { describeKey } from "../../../config/describe.ts";
import { formatRoute } from "../../../config/route.ts";
import type { Binding, Settings } from "../../../config/settings.ts";
import type { Publication } from "../../../message/message.ts";
import type { Gathered, Sources } from "../sources.ts";

/** How long a page waits for the broker to tell an exchange's type, in milliseconds. */
const TIMEOUT = 2000;

export type RoutesReport = Pick<
  Settings,
  "name" | "queue" | "bindings" | "broadcast" | "http" | "schedule"
>[];

export interface Route {
  kind: "exchange" | "http" | "schedule";
  /** An exchange's name, which is "" for the default exchange. */
  from: string;
  /** Undefined if no config states it and the broker does not tell. */
  type?: ExchangeType;
  key: string;
  function: string;
  /** Whether the message that was asked about takes this route. */
  reached?: boolean;
}

export interface Routing {
  routes: Route[];
  unanswered: Gathered<unknown>["unanswered"];
}

export function reportRoutes({ host }: Sources): RoutesReport {
  return [...host.deployments.values()].flatMap(({ serving }) => {
    if (!serving) return [];
    const { name, queue, bindings, broadcast, http, schedule } = serving.definition.settings;
    return { name, queue, bindings, broadcast, http, schedule };
  });
}

export async function routingOf(
  { host }: Sources,
  { answers, unanswered }: Gathered<RoutesReport>,
  message?: Publication,
): Promise<Routing> {
  const functions = answers.flatMap(({ answer }) => answer);
  const types = await exchangeTypes(host.broker.current, functions.flatMap((fn) => fn.bindings));
  const routes = functions.flatMap((fn) => routesOf(fn, types, message));
  // Hosts that agree on a route report it once each.
  const distinct = new Map(routes.map((route) => [JSON.stringify(route), route]));
  return { routes: [...distinct.values()], unanswered };
}

type Types = Map<string, ExchangeType | undefined>;

function routesOf(fn: RoutesReport[0], types: Types, message?: Publication): Route[] {
  const { queue, http, schedule } = fn;
  const reaches = (bindings: Binding[]): boolean | undefined =>
    message && leadsTo(message, { queue, bindings });
  const routes = fn.bindings.map((binding): Omit<Route, "function"> => {
    const { name } = binding.exchange;
    const type = types.get(name);
    const key = type === "fanout" ? "" : describeBindingKey(binding);
    // A message that is sent straight to the queue takes none of its bindings.
    const reached = !reaches([]) && reaches([{ ...binding, exchange: { name, type } }]);
    return { kind: "exchange", from: name, type, key, reached };
  });
  for (const route of http?.routes ?? []) {
    routes.push({ kind: "http", from: "Gateway", key: formatRoute(route) });
  }
  if (schedule) routes.push({ kind: "schedule", from: "Clock", key: schedule.cron });
  if (routes.length === 0 || (reaches([]) && !fn.broadcast)) {
    const reached = reaches([]);
    routes.push({ kind: "exchange", from: "", type: "direct", key: queue.name, reached });
  }
  return routes.map((route) => ({ ...route, function: fn.name }));
}

function describeBindingKey(binding: Binding): string {
  const mode = /^(all|any)/.exec(String(binding.arguments?.["x-match"]))?.[0];
  return mode ? `${mode} of: ${describeKey(binding)}` : describeKey(binding);
}

/** Asking for a type other than topic puts an error in the broker's log, so answers are kept. */
const askedTypes = new WeakMap<Session, Map<string, Promise<ExchangeType | undefined>>>();

/** A type that any function states has been checked against the broker. The rest are asked for. */
async function exchangeTypes(session: Session | undefined, bindings: Binding[]): Promise<Types> {
  const types: Types = new Map();
  for (const { exchange: { name, type } } of bindings) types.set(name, types.get(name) ?? type);
  if (!session) return types;
  const asked = askedTypes.get(session) ?? new Map<string, Promise<ExchangeType | undefined>>();
  askedTypes.set(session, asked);
  const answers = [...types].filter(([, type]) => !type).map(async ([name]) => {
    if (!asked.has(name)) asked.set(name, exchangeTypeOf(session, name).catch(() => undefined));
    types.set(name, await asked.get(name));
  });
  const done = new AbortController();
  await Promise.race([Promise.all(answers), sleep(TIMEOUT, done.signal)]);
  done.abort();
  return types;
}
