import { join } from "node:path";
import { getLogger } from "@logtape/logtape";
import type { Registry } from "../registry/registry.ts";
import type { Command } from "./command.ts";
import { devBroker } from "./local_broker/mod.ts";
import { HOST_OPTIONS, prepare, serve } from "./serve.ts";
import { setting } from "./settings.ts";
import { stopSignal } from "./signals.ts";
import { oneLine, paint, print } from "./terminal.ts";

const log = getLogger(["warren", "host"]);

export const command: Command = {
  words: "",
  about: "As start, with readable logs and full error text for callers.\n" +
    "Without AMQP_URL it uses the broker on localhost:5672, and starts one if none is there.",
  options: HOST_OPTIONS,
  async run(invocation) {
    const settings = prepare(invocation, true);
    const stop = stopSignal();
    const url = setting(invocation, "amqp-url");
    if (url) return await serve(url, settings, stop, suggestCall);

    const say = (text: string): void => log.info("{text}", { text });
    const local = await devBroker(join(settings.project.root, ".warren"), say, stop)
      .catch((error) => stop.aborted ? undefined : Promise.reject(error));
    try {
      return local ? await serve(local.url, settings, stop, suggestCall) : 0;
    } finally {
      await local?.stop();
    }
  },
};

function suggestCall({ slots }: Registry): void {
  const names = [...slots.values()].filter(({ serving }) => serving).map(({ name }) => name);
  const name = names.includes("hello") ? "hello" : names[0];
  if (!name) return void print("\nAdd a file to the functions folder, and it serves at once.\n");
  const word = /^[\w.-]+$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`;
  const line = `${commandName()} call ${word}${name === "hello" ? " world" : ""}`;
  print(`\nTry, in another terminal:\n\n  ${paint("bold", oneLine(line))}\n`);
}

/** How the user starts Warren, as far as the environment tells. */
function commandName(): string {
  const npx = Deno.env.get("npm_command") === "exec" ? "npx " : "";
  const task = Deno.env.get("npm_config_user_agent")?.startsWith("deno/");
  return task ? `${npx}deno task warren` : `${npx}warren`;
}
