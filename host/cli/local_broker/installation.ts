import { dirname } from "node:path";
import { ensureInstalled, type Program } from "./install.ts";
import { which } from "./search_path.ts";

/** Where one RabbitMQ and the Erlang that runs it are. */
export interface Installation {
  /** Holds rabbitmq-server and rabbitmqctl. */
  scripts: string;
  /** Holds erl and epmd. */
  erlang: string;
}

// The commands that Linux packages put on the PATH are wrappers, which insist on the system's
// rabbitmq user and its data. The scripts behind them run as anyone.
const SCRIPT_FOLDERS = ["/usr/lib/rabbitmq/bin", "/opt/homebrew/sbin", "/usr/local/sbin"];

const RABBITMQ: Program = {
  name: "RabbitMQ",
  isInstalled: () => findInstallation() !== undefined,
  packages: {
    "apt-get": "rabbitmq-server",
    dnf: "rabbitmq-server",
    pacman: "rabbitmq",
    brew: "rabbitmq",
  },
  services: ["rabbitmq-server.service", "epmd.service", "epmd.socket"],
};

export function findInstallation(): Installation | undefined {
  const server = which("rabbitmq-server", SCRIPT_FOLDERS);
  const epmd = which("epmd");
  return server && epmd ? { scripts: dirname(server), erlang: dirname(epmd) } : undefined;
}

/** The system's RabbitMQ, installed first if need be. */
export async function systemInstallation(say: (line: string) => void): Promise<Installation> {
  await ensureInstalled(RABBITMQ, say);
  return findInstallation()!;
}
