import { join } from "node:path";
import { nodeEnvironment, type NodeSetup, writeSettings } from "./node_setup.ts";
import { untilReady } from "./readiness.ts";
import { supervise, type Supervised } from "./supervised_process.ts";

// Printed once every listener is open. The AMQP port alone can answer before that.
const BOOTED = / completed with \d+ plugins/;

/** Starts a node in an existing folder, and resolves when it has booted. */
export async function startNode(setup: NodeSetup, signal?: AbortSignal): Promise<Supervised> {
  await writeSettings(setup);
  const logFile = join(setup.folder, "rabbitmq.log");
  await Deno.writeTextFile(logFile, "");
  const node = supervise([join(setup.installation.scripts, "rabbitmq-server")], {
    logFile,
    cwd: setup.folder,
    env: nodeEnvironment(setup),
    orphanSignal: setup.throwaway ? "KILL" : "TERM",
    // Erlang drops a SIGTERM that arrives early in its boot.
    repeatSignal: true,
  });
  await untilReady(node, {
    name: "RabbitMQ",
    logFile,
    seconds: 120,
    signal,
    isReady: async () => BOOTED.test(await Deno.readTextFile(logFile)),
  });
  return node;
}
