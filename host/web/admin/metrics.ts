// The host's metrics, read from its counters when they are scraped. Serving a message does no work for them.

import { type Metric, Registry } from "prom-client";
import { BUCKETS, MARKS, OUTCOMES, type Stats } from "../../dispatch/stats.ts";
import type { Deployment } from "../../registry/deployment.ts";
import { STATES, type Tally } from "../../workflow/browse.ts";
import { readinessOf, type RunningHost, stateOf } from "./host_state.ts";
import { type Depths, queuesOf } from "./queue_depths.ts";
import type { Sources } from "./sources.ts";

/** A sample without a value is left out. */
type Sample = [
  value: number | boolean | undefined,
  labels?: Record<string, string>,
  suffix?: string,
];
type Family<Source> = [name: string, help: string, read: (source: Source) => Sample[]];

/** These start at zero, so that `increase()` sees the first one. */
const DEATHS = { crashed: 0, timeout: 0, out_of_memory: 0 };

const OF_HOST: Family<RunningHost>[] = [
  ["warren_ready", "1 while /readyz answers 200.", (it) => [[
    readinessOf(it.phase(), it.broker) === "ready",
  ]]],
  ["warren_broker_connected", "1 while connected.", ({ broker }) => [[!!broker.current]]],
  ["warren_broker_blocked", "1 while the broker accepts no publishes.", ({ broker }) => [[
    broker.current?.blocked !== undefined,
  ]]],
  ["warren_store_up", "1 while the store answers.", ({ store: { state } }) => [[
    state.kind === "unused" ? undefined : state.kind === "up",
  ]]],
  ["process_resident_memory_bytes", "The host, without workers.", () => [[Deno.memoryUsage().rss]]],
  ["process_start_time_seconds", "Since 1970.", () => [[performance.timeOrigin / 1000]]],
];

const OF_DEPLOYMENT: Family<Deployment>[] = [
  [
    "warren_function_state",
    "1 for the present state.",
    (deployment) => [[1, { state: stateOf(deployment) }]],
  ],
  [
    "warren_function_load_failed",
    "1 if the latest version did not load.",
    (it) => [[!!it.problem]],
  ],
  ["warren_workers", "Worker processes.", ({ serving }) => [[serving?.endpoint.workers]]],
];

const OF_STATS: Family<Stats>[] = [
  [
    "warren_calls_total",
    "Attempts, by outcome.",
    ({ attempts }) => OUTCOMES.map((outcome) => [attempts[outcome] ?? 0, { outcome }]),
  ],
  ["warren_call_duration_seconds", "How long attempts took.", histogram],
  ["warren_in_flight_messages", "Messages that this host holds.", (it) => [[it.inFlight]]],
  ["warren_retries_total", "Failed attempts that were retried.", (it) => [[it.fates.retried]]],
  ["warren_error_replies_total", "Error replies sent.", (it) => [[it.fates.error_reply]]],
  ["warren_dead_letters_total", "Messages given up on.", (it) => [[it.fates.dead_letter]]],
  ["warren_cold_starts_total", "Workers started when there was none.", (it) => [[it.coldStarts]]],
  [
    "warren_worker_deaths_total",
    "Workers that died or were killed, by cause.",
    (it) => Object.entries({ ...DEATHS, ...it.workerDeaths }).map(([cause, n]) => [n, { cause }]),
  ],
];

const OF_QUEUE: Family<Depths>[] = [
  ["warren_queue_messages", "Messages that wait in the whole queue.", (it) => [[it.ready]]],
  ["warren_queue_consumers", "Consumers of the whole queue.", (it) => [[it.consumers]]],
  ["warren_dead_queue_messages", "Messages in the dead-letter queue.", (it) => [[it.dead]]],
];

const OF_RUNS: Family<Tally>[] = [
  [
    "warren_runs",
    "Runs in the store, by state.",
    ({ counts }) => STATES.map((state) => [counts[state], { state }]),
  ],
  [
    "warren_runs_undo_failed",
    "Runs in the store with an undo that has failed.",
    ({ counts }) => [[counts.undo_failed]],
  ],
];

const OF_VHOST: Family<{ delayed?: number }>[] = [
  [
    "warren_delayed_messages",
    "Messages that wait in the broker for a retry or a delay.",
    ({ delayed }) => [[delayed]],
  ],
];

export async function metricsResponse({ host, queues, tallies }: Sources): Promise<Response> {
  const deployments = [...host.deployments.values()];
  const [depths, delayed, runs] = await Promise.all([
    queues.read(deployments.flatMap(queuesOf)),
    host.fleet.delayed(),
    Promise.all(deployments.map((deployment) => tallies.of(deployment))),
  ]);
  const each = <Source>(pick: (deployment: Deployment, at: number) => Source): Labelled<Source>[] =>
    deployments.map((deployment, at) => [{ function: deployment.name }, pick(deployment, at)]);
  const registry = new Registry();
  register(registry, OF_HOST, [[{}, host]]);
  register(registry, OF_DEPLOYMENT, each((deployment) => deployment));
  register(registry, OF_STATS, each((deployment) => deployment.serving?.endpoint.stats));
  register(registry, OF_QUEUE, each((deployment) => depths.of(queuesOf(deployment))));
  register(registry, OF_RUNS, each((_, at) => runs[at]));
  register(registry, OF_VHOST, [[{}, { delayed }]]);
  const headers = { "content-type": registry.contentType };
  return new Response(await registry.metrics(), { headers });
}

type Labelled<Source> = [labels: Record<string, string>, source: Source];

/** Registers ready-made samples, since prom-client's `Histogram` would need a call for each message. */
function register<Source>(
  registry: Registry,
  families: Family<Source>[],
  sources: Labelled<Source | undefined>[],
): void {
  for (const [name, help, read] of families) {
    const type = read === histogram ? "histogram" : name.endsWith("_total") ? "counter" : "gauge";
    const values = sources.flatMap(([common, source]) =>
      (source ? read(source) : []).filter(([value]) => value !== undefined).map((
        [value, own, suffix = ""],
      ) => ({ metricName: name + suffix, labels: { ...common, ...own }, value: Number(value) }))
    );
    const metric = { name, get: () => ({ name, help, type, values }) };
    registry.registerMetric(metric as unknown as Metric);
  }
}

function histogram({ durations, totalDuration }: Stats): Sample[] {
  let count = 0;
  const buckets = durations.flatMap((more, index): Sample[] => {
    count += more;
    if (index === BUCKETS.length) return [[count, { le: "+Inf" }, "_bucket"]];
    const bound = BUCKETS[index];
    return MARKS.includes(bound) ? [[count, { le: String(bound / 1000) }, "_bucket"]] : [];
  });
  return [...buckets, [totalDuration / 1000, {}, "_sum"], [count, {}, "_count"]];
}
