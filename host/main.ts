// The `warren` command.

import manifest from "../deno.json" with { type: "json" };
import { CallError } from "./api/call_error.ts";
import { messageOf } from "./api/errors.ts";
import { columns, type Command, helpFor, parse, UsageError } from "./cli/command.ts";
import { stopWithNpm } from "./cli/npm_parent.ts";
import { complain, print } from "./cli/terminal.ts";
import { nearest } from "./config/explain.ts";
import { redact } from "./log/mask.ts";

/** Each is loaded on demand, so that a short command does not pay for the host. */
const COMMANDS = new Map<string, [summary: string, load: () => Promise<{ command: Command }>]>([
  ["dev", [
    "Serve the functions, with a local broker if none is set",
    () => import("./cli/dev.ts"),
  ]],
  ["start", ["Serve the functions", () => import("./cli/start.ts")]],
  ["call", ["Send one request and print its reply", () => import("./cli/call.ts")]],
  ["send", ["Send one event, now or later", () => import("./cli/send.ts")]],
  ["list", ["List the functions and their bindings", () => import("./cli/list.ts")]],
  ["status", ["Show every running host and every function", () => import("./cli/status.ts")]],
  ["pause", [
    "Stop all hosts from taking a function's messages",
    async () => ({ command: (await import("./cli/pause.ts")).pause }),
  ]],
  ["resume", [
    "End a function's pause",
    async () => ({ command: (await import("./cli/pause.ts")).resume }),
  ]],
  ["check", ["Validate everything, without a broker", () => import("./cli/check.ts")]],
  ["asyncapi", ["Print the AsyncAPI document", () => import("./cli/asyncapi.ts")]],
  ["dead", ["List, show, replay or purge dead letters", () => import("./cli/dead.ts")]],
  ["runs", [
    "List, show, notify, cancel or retry a workflow's runs",
    () => import("./cli/runs/mod.ts"),
  ]],
  ["init", ["Start a project", () => import("./cli/init.ts")]],
  ["new", ["Write a function and its test", () => import("./cli/new.ts")]],
]);

const HELP = `Warren runs the files in functions/ as RabbitMQ consumers and RPC endpoints.

Usage: warren COMMAND [options]

${columns([...COMMANDS].map(([name, [summary]]) => [name, summary]), "  ")}

"warren COMMAND --help" lists a command's options, and "warren --version" prints the version.
Exit codes: 0 for success, 1 for a failure, 2 for a mistake in the command line.`;

async function main([name, ...args]: string[]): Promise<number> {
  if (name === "help" && args.length > 0) return await main([args[0], "--help"]);
  if (["help", "--help", "-h", undefined].includes(name)) return print(HELP) && name ? 0 : 2;
  if (["--version", "-V", "-v"].includes(name)) return Number(!print(`warren ${manifest.version}`));
  const [, load] = COMMANDS.get(name) ?? [];
  try {
    if (!load) {
      const guess = nearest(name, [...COMMANDS.keys()]);
      throw new UsageError(`There is no command "${name}". Did you mean "${guess}"?`);
    }
    const { command } = await load();
    const invocation = parse(command, args);
    if (invocation.has("help")) {
      print(helpFor(name, command));
      return 0;
    }
    if (name === "dev" || name === "start") stopWithNpm();
    return await command.run(invocation);
  } catch (error) {
    const code = error instanceof CallError ? `${error.code}: ` : "";
    complain(redact(`warren: ${code}${messageOf(error)}`));
    if (!(error instanceof UsageError)) return 1;
    complain(`See "warren ${load ? `${name} ` : ""}--help".`);
    return 2;
  }
}

Deno.exit(await main(Deno.args));
