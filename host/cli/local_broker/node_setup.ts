import { delimiter, join } from "node:path";
import type { Installation } from "./installation.ts";
import { LOOPBACK } from "./ports.ts";

/** Everything that makes one private RabbitMQ node. */
export interface NodeSetup {
  installation: Installation;
  /** Holds its settings, data and log. */
  folder: string;
  /** Such as `warren@localhost`. The data is tied to it. */
  name: string;
  port: number;
  distributionPort: number;
  epmdPort: number;
  /** The secret that a cluster's nodes and rabbitmqctl share. */
  cookie: string;
  /** Further lines for rabbitmq.conf. */
  config?: string[];
  plugins?: string[];
  /** Its data has no value, so it needs no clean shutdown if its starter dies. */
  throwaway?: boolean;
}

export async function writeSettings(setup: NodeSetup): Promise<void> {
  const config = [
    `listeners.tcp.1 = ${LOOPBACK}:${setup.port}`,
    `distribution.listener.interface = ${LOOPBACK}`,
    "log.console.level = warning",
    ...setup.config ?? [],
  ];
  const files = {
    "rabbitmq.conf": config.join("\n") + "\n",
    "enabled_plugins": `[${setup.plugins?.join(",") ?? ""}].\n`,
    ".erlang.cookie": setup.cookie,
  };
  for (const [name, text] of Object.entries(files)) {
    await Deno.writeTextFile(join(setup.folder, name), text, { mode: 0o600 });
  }
}

/** The whole environment of the node and its tools. Nothing points at the system's broker. */
export function nodeEnvironment(setup: NodeSetup): Record<string, string> {
  const inFolder = (name: string): string => join(setup.folder, name);
  return {
    PATH: [setup.installation.erlang, Deno.env.get("PATH"), "/usr/bin", "/bin"].join(delimiter),
    HOME: setup.folder,
    LANG: "C.UTF-8",
    ERL_EPMD_PORT: String(setup.epmdPort),
    ERL_CRASH_DUMP_SECONDS: "0",
    // Unlike rabbitmq.conf, these also reach rabbitmqctl and the short-lived VM of each boot.
    ERL_AFLAGS: "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
    RABBITMQ_NODENAME: setup.name,
    RABBITMQ_DIST_PORT: String(setup.distributionPort),
    RABBITMQ_CONF_ENV_FILE: inFolder("rabbitmq-env.conf"),
    RABBITMQ_CONFIG_FILE: inFolder("rabbitmq.conf"),
    RABBITMQ_ADVANCED_CONFIG_FILE: inFolder("advanced.config"),
    RABBITMQ_ENABLED_PLUGINS_FILE: inFolder("enabled_plugins"),
    RABBITMQ_MNESIA_BASE: inFolder("data"),
    RABBITMQ_LOG_BASE: setup.folder,
    RABBITMQ_LOGS: "-",
    // The defaults suit a dedicated server: they pin schedulers to cores and size tables for
    // a million processes.
    RABBITMQ_SERVER_ERL_ARGS: "+P 262144 +sbwt none +sbwtdcpu none +sbwtdio none +zdbbl 128000",
    // Makes the script exec the VM rather than fork it, so that signals reach the VM itself.
    RABBITMQ_ALLOW_INPUT: "true",
    RABBITMQ_SERVER_START_ARGS: "-noinput",
  };
}
