import type { Command } from "./command.ts";
import { flushLog } from "./logging.ts";
import { HOST_OPTIONS, prepare, serve } from "./serve.ts";
import { DEFAULT_URL, setting } from "./settings.ts";
import { stopSignal } from "./signals.ts";

export const command: Command = {
  words: "",
  about: "Serves the functions, and follows changes to them. SIGTERM or Ctrl-C drains and stops.",
  options: HOST_OPTIONS,
  async run(invocation) {
    await using _log = { [Symbol.asyncDispose]: flushLog };
    const settings = prepare(invocation, false);
    return await serve(setting(invocation, "amqp-url") ?? DEFAULT_URL, settings, stopSignal());
  },
};
