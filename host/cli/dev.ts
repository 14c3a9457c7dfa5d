import { join } from "node:path";
import { getLogger } from "@logtape/logtape";
import type { Registry } from "../registry/registry.ts";
import type { Command } from "./command.ts";
import { INSPECT_OPTIONS, openInspector } from "./inspect.ts";
import { devBroker } from "./local_broker/mod.ts";
import { flushLog } from "./logging.ts";
import { HOST_OPTIONS, prepare, serve } from "./serve.ts";
import { setting } from "./settings.ts";
import { stopSignal } from "./signals.ts";
import { suggestCall, suggestDashboard } from "./suggestion.ts";

const log = getLogger(["warren", "host"]);

export const command: Command = {
  words: "",
  about: "As start, with readable logs and full error text for callers.\n" +
    "Without AMQP_URL it uses the broker on localhost:5672, and starts one if none is there.",
  options: { ...HOST_OPTIONS, ...INSPECT_OPTIONS },
  async run(invocation) {
    await using _log = { [Symbol.asyncDispose]: flushLog };
    const prepared = prepare(invocation, true);
    await using inspector = openInspector(invocation, prepared.project);
    const settings = { ...prepared, inspector };
    const stop = stopSignal();
    const url = setting(invocation, "amqp-url");
    const suggest = (registry: Registry, dashboard: string): void => {
      suggestDashboard(dashboard);
      suggestCall(registry, settings.project, url);
    };
    if (url) return await serve(url, settings, stop, suggest);

    const say = (message: string): void => log.info("{message}", { message });
    const local = await devBroker(join(settings.project.root, ".warren"), say, stop)
      .catch((error) => stop.aborted ? undefined : Promise.reject(error));
    try {
      return local ? await serve(local.url, settings, stop, suggest) : 0;
    } finally {
      await local?.stop();
    }
  },
};
