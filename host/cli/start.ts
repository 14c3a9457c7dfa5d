import type { Command } from "./command.ts";
import { HOST_OPTIONS, prepare, serve } from "./serve.ts";
import { DEFAULT_URL, setting } from "./settings.ts";
import { stopSignal } from "./signals.ts";

export const command: Command = {
  words: "",
  about: "Serves the functions, and follows changes to them. SIGTERM or Ctrl-C drains and stops.",
  options: HOST_OPTIONS,
  run(invocation) {
    const settings = prepare(invocation, false);
    return serve(setting(invocation, "amqp-url") ?? DEFAULT_URL, settings, stopSignal());
  },
};
