import { join } from "node:path";
import { nodeEnvironment, type NodeSetup, writeSettings } from "./node_setup.ts";
import { speaksAmqp } from "./ports.ts";
import { untilReady } from "./readiness.ts";
import { tether, type Tethered } from "./tether.ts";

/** Starts a node in an existing folder, and resolves when it accepts AMQP connections. */
export async function startNode(setup: NodeSetup, signal?: AbortSignal): Promise<Tethered> {
  await writeSettings(setup);
  const logFile = join(setup.folder, "rabbitmq.log");
  const node = tether([join(setup.installation.scripts, "rabbitmq-server")], {
    logFile,
    cwd: setup.folder,
    env: nodeEnvironment(setup),
    orphanSignal: setup.throwaway ? "KILL" : "TERM",
  });
  await untilReady(node, {
    name: "RabbitMQ",
    logFile,
    seconds: 120,
    signal,
    isReady: () => speaksAmqp(setup.port),
  });
  return node;
}
