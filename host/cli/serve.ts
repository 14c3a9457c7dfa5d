// Wires a host together, and takes it apart again.

import { getLogger } from "@logtape/logtape";
import { Broker } from "../broker/broker.ts";
import { Caller } from "../broker/caller.ts";
import { newId } from "../broker/dead_letter.ts";
import { startRelay } from "../broker/relay.ts";
import type { Subscription } from "../broker/subscription.ts";
import { formatDuration } from "../contract/units.ts";
import { pause, whenAborted } from "../contract/waiting.ts";
import { type Project, readProject } from "../registry/project.ts";
import { Registry } from "../registry/registry.ts";
import { Launcher } from "../workers/launcher.ts";
import type { Invocation, Options } from "./command.ts";
import { startLogging } from "./logging.ts";
import { conductOf, FUNCTIONS_OPTION, optionsFor, placeOf, requireFolder } from "./settings.ts";

const log = getLogger(["warren", "host"]);

export const HOST_OPTIONS: Options = {
  ...FUNCTIONS_OPTION,
  "no-watch": { help: "Do not follow changes to the functions" },
  ...optionsFor("amqp-url", "shutdown-timeout", "log-level", "log-format"),
};

export interface HostSettings {
  project: Project;
  watch: boolean;
  shutdownTimeout: number;
  dev: boolean;
}

/** Reads what `dev` and `start` share, and starts the log. Throws if anything is not valid. */
export function prepare(invocation: Invocation, dev: boolean): HostSettings {
  const readable = dev || Deno.stdout.isTerminal();
  const { level = "info", format, shutdownTimeout } = conductOf(invocation);
  startLogging({ level, format: format ?? (readable ? "text" : "json") });
  return {
    project: readProject(requireFolder(placeOf(invocation))),
    watch: !invocation.has("no-watch"),
    shutdownTimeout,
    dev,
  };
}

/** Serves until `stop` aborts. Resolves with the exit code: 1 if work had to be cut short. */
export async function serve(
  url: string,
  { project, watch, shutdownTimeout, dev }: HostSettings,
  stop: AbortSignal,
  onReady?: (registry: Registry) => void,
): Promise<number> {
  const name = `${Deno.hostname()}.${newId()}`;
  const broker = new Broker(url, `warren ${name}`);
  await Promise.race([broker.open(true), whenAborted(stop)]);
  if (stop.aborted) return await broker.close().then(() => 0);

  const launcher = new Launcher();
  const caller = new Caller(broker);
  const registry = new Registry({ name, broker, caller, launcher, showErrors: dev }, project);
  const relay = startRelay(broker, name);
  await Promise.race([Promise.all([registry.start(watch), relay.started]), whenAborted(stop)]);
  if (!stop.aborted) {
    const serving = [...registry.slots.values()]
      .filter((slot) => slot.serving?.endpoint.state.kind === "serving").length;
    log.info("Ready: {serving} of {functions} functions are serving", {
      ...{ event: "ready", serving, functions: registry.slots.size, pid: Deno.pid },
    });
    onReady?.(registry);
  }

  await whenAborted(stop);
  log.info("Stopping. Signal again to end at once", { event: "stopping" });
  const drained = await drain(registry, relay, shutdownTimeout);
  // Before the workers, or their deaths would be charged to the messages in them.
  await broker.close();
  await launcher.close();
  log.info("Stopped", { event: "stopped" });
  return drained ? 0 : 1;
}

/** Stops consuming, hands back what has not started, finishes the rest, and acks it. */
async function drain(registry: Registry, relay: Subscription, timeout: number): Promise<boolean> {
  const finished = Promise.all([registry.stop(), relay.drain()]).then(() => true);
  if (await Promise.race([finished, pause(timeout)])) return true;
  log.warn("Work was still under way after {timeout}. Its messages go back to the broker", {
    timeout: formatDuration(timeout),
  });
  await Promise.race([Promise.all([registry.abandon(), relay.abandon()]), pause(500)]);
  return false;
}
