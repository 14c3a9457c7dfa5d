import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { freePort, speaksAmqp } from "./ports.ts";
import { untilReady } from "./readiness.ts";
import { supervise } from "./supervised_process.ts";

export interface ContainerOptions {
  /** Holds the log, and gives the Compose project and its volume their name. */
  folder: string;
  port: number;
  managementPort?: number;
  signal?: AbortSignal;
}

export interface Container {
  stop(): Promise<void>;
  /** Deletes the stopped container and its data. */
  remove(): Promise<void>;
}

const COMPOSE_FILE = join(import.meta.dirname ?? "", "../../../compose.yaml");

export async function canRunContainer(): Promise<boolean> {
  return existsSync(COMPOSE_FILE) && await docker(["compose", "version"]) && await docker(["info"]);
}

/** Runs compose.yaml's `rabbitmq` service attached, so that ending Compose stops the container. */
export async function startContainer(options: ContainerOptions): Promise<Container> {
  const { folder, port, signal } = options;
  const project = `warren-${createHash("sha256").update(folder).digest("hex").slice(0, 12)}`;
  const compose = ["compose", "--file", COMPOSE_FILE, "--project-name", project];
  const logFile = join(folder, "compose.log");
  const env = {
    ...Deno.env.toObject(),
    RABBITMQ_PORT: String(port),
    RABBITMQ_MANAGEMENT_PORT: String(options.managementPort ?? freePort()),
  };
  const up = supervise(["docker", ...compose, "up", "rabbitmq"], {
    logFile,
    env,
    cwd: folder,
    orphanSignal: "TERM",
  });
  await untilReady(up, {
    name: "The RabbitMQ container",
    logFile,
    // The first start pulls the image.
    seconds: 300,
    signal,
    isReady: () => speaksAmqp(port),
  });
  return {
    stop: () => up.end("TERM"),
    remove: async () => void await docker([...compose, "down", "--volumes"]),
  };
}

async function docker(args: string[]): Promise<boolean> {
  try {
    const signal = AbortSignal.timeout(10_000);
    return (await new Deno.Command("docker", { args, signal }).output()).success;
  } catch {
    return false;
  }
}
