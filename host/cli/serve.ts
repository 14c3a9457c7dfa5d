// Wires a host together, and takes it apart again.

import { getLogger } from "@logtape/logtape";
import { whenAborted } from "../async/abort.ts";
import { sleep } from "../async/sleep.ts";
import { Broker } from "../broker/connection/broker.ts";
import type { Subscription } from "../broker/consume/subscription.ts";
import { newId } from "../broker/dead/dead_letter.ts";
import { startRelay } from "../broker/delay/relay.ts";
import { isTracing } from "../broker/publish/tracing.ts";
import { Caller } from "../broker/rpc/caller.ts";
import { formatDuration } from "../api/units.ts";
import { Fleet } from "../fleet/mod.ts";
import { type Project, readProject } from "../registry/project.ts";
import { Registry } from "../registry/registry.ts";
import { StoreSession } from "../store/store_session.ts";
import type { Phase } from "../web/admin/host_state.ts";
import { LogBuffer } from "../web/admin/log_buffer.ts";
import { startAdmin } from "../web/admin/server.ts";
import { Gateway } from "../web/gateway.ts";
import type { Inspector } from "../workers/inspector.ts";
import { Launcher } from "../workers/launcher.ts";
import { Runs } from "../workflow/runs.ts";
import type { Invocation, Options } from "./command.ts";
import { shrinkHeapWhenIdle } from "./idle_heap.ts";
import { flushLog, startLogging } from "./logging.ts";
import {
  FUNCTIONS_OPTION,
  type HostOptions,
  hostOptionsOf,
  optionsFor,
  placeOf,
  requireFolder,
} from "./settings.ts";

const log = getLogger(["warren", "host"]);

/**
 * How long a host that has finished or given up its work waits for the broker, in milliseconds.
 * With the default shutdown timeout, this ends within the 30 s that Kubernetes allows.
 */
const BROKER_GRACE = 4000;

export const HOST_OPTIONS: Options = {
  ...FUNCTIONS_OPTION,
  "no-watch": { help: "Do not follow changes to the functions" },
  ...optionsFor("amqp-url", "store", "admin-port", "admin-host", "token"),
  ...optionsFor("http-port", "http-host", "http-max-waiting"),
  ...optionsFor("shutdown-timeout", "log-level", "log-format"),
};

export interface HostSettings extends HostOptions {
  project: Project;
  watch: boolean;
  dev: boolean;
  logBuffer: LogBuffer;
  inspector?: Inspector;
}

/** Reads what `dev` and `start` share, and starts the log. Throws if anything is not valid. */
export function prepare(invocation: Invocation, dev: boolean): HostSettings {
  const readable = dev || Deno.stdout.isTerminal();
  const options = hostOptionsOf(invocation);
  const { level = "info", format } = options;
  const logBuffer = new LogBuffer();
  startLogging({ level, format: format ?? (readable ? "text" : "json") }, logBuffer);
  const project = readProject(requireFolder(placeOf(invocation)));
  const wantsTraces = Object.keys(project.hostVariables).some((name) =>
    /^OTEL_.*ENDPOINT$/.test(name)
  );
  if (wantsTraces && !isTracing()) {
    log.warn(
      "No traces are exported. For that, set OTEL_DENO=true and the OTEL_* variables in the environment, not in .env",
    );
  }
  return {
    project,
    watch: !invocation.has("no-watch"),
    ...options,
    dev,
    logBuffer,
  };
}

/** Serves until `stop` aborts. Resolves with the exit code: 1 if work had to be cut short. */
export async function serve(
  url: string,
  settings: HostSettings,
  stop: AbortSignal,
  onReady?: (registry: Registry, dashboard: string) => void,
): Promise<number> {
  const { project, watch, dev, token, logBuffer } = settings;
  const name = `${Deno.hostname()}.${newId()}`;
  const broker = new Broker(url, `warren ${name}`);
  const launcher = new Launcher(settings.inspector);
  const store = new StoreSession(settings.store, name);
  const host = {
    name,
    broker,
    launcher,
    store,
    runs: new Runs(store.journal),
    caller: new Caller(broker),
    showErrors: dev,
  };
  const registry = new Registry({
    ...host,
    releaseBindings: (replaced) => fleet.bindings.replaced(replaced),
  }, project);
  const fleet: Fleet = new Fleet(host, registry.deployments, project.root);
  let phase: Phase = "starting";
  // The admin port opens before the broker is connected, so that probes are answered meanwhile.
  await using admin = await startAdmin({
    ...host,
    deployments: registry.deployments,
    fleet,
    phase: () => phase,
    projectError: () => registry.problem,
  }, {
    listenOptions: { ...settings.admin, flexible: dev || settings.admin.flexible },
    root: project.root,
    token,
    logBuffer,
  });
  await Promise.race([broker.open(true), whenAborted(stop)]);
  if (stop.aborted) return await Promise.all([broker.close(), launcher.close()]).then(() => 0);

  const relay = startRelay(broker, name);
  const joined = fleet.join();
  const gateway = new Gateway(host, { ...settings.gateway, flexible: dev }, settings.maxWaiting);
  let drained: boolean;
  try {
    const started = Promise.all([registry.start(watch), relay.started, joined]);
    await Promise.race([started, whenAborted(stop)]);
    if (!stop.aborted) {
      await Promise.all([gateway.follow(registry), fleet.bindings.start()]);
      phase = "running";
      announce(registry);
      if (onReady) await flushLog();
      onReady?.(registry, admin.link);
    }
    using _ = shrinkHeapWhenIdle(() => registry.lastBusy);
    await whenAborted(stop);
    log.info("Stopping. Signal again to end at once", { event: "stopping" });
  } finally {
    phase = "draining";
    // A call that is at a breakpoint could not finish.
    settings.inspector?.close();
    drained = await drain(gateway, registry, relay, settings.shutdownTimeout);
    const late = AbortSignal.timeout(BROKER_GRACE);
    const abandoned = drained ? [] : [registry.abandon(), relay.abandon()];
    await Promise.race([Promise.all([...abandoned, fleet.leave()]), whenAborted(late)]);
    // Requeue before ending the workers, or the messages in them would each spend an attempt.
    await broker.close(late);
    await launcher.close();
    // Free this host's idempotency keys for other hosts only now that no call can be running.
    await store.close();
  }
  log.info("Stopped", { event: "stopped" });
  return drained ? 0 : 1;
}

function announce({ deployments }: Registry): void {
  const failing = [...deployments.values()]
    .filter(({ serving }) => (serving?.endpoint.state.kind ?? "failing") === "failing");
  log.info("Ready: {serving} of {functions} functions are serving", {
    event: "ready",
    serving: deployments.size - failing.length,
    functions: deployments.size,
    pid: Deno.pid,
  });
}

/** Stops consuming, requeues what has not started, finishes the rest, and acks it. False if late. */
async function drain(
  gateway: Gateway,
  registry: Registry,
  relay: Subscription,
  timeout: number,
): Promise<boolean> {
  const finished = registry.stop(gateway.stop(timeout / 2)).then(() => relay.drain())
    .then(() => true);
  if (await Promise.race([finished, sleep(timeout)])) return true;
  log.warn("Work was still under way after {timeout}. Its messages go back to the broker", {
    timeout: formatDuration(timeout),
  });
  return false;
}
