import { join } from "node:path";
import type { Installation } from "./installation.ts";
import { freePort, LOOPBACK } from "./ports.ts";
import { untilReady } from "./readiness.ts";
import { supervise } from "./supervised_process.ts";

/** Erlang's name server, through which nodes and rabbitmqctl find each other. */
export interface Epmd {
  port: number;
  stop(): Promise<void>;
}

/**
 * Left alone, Erlang starts a machine-wide epmd as a daemon that nobody owns. A private one on its
 * own port can be ended safely, and keeps our node names apart from everyone else's.
 */
export async function startEpmd(installation: Installation, folder: string): Promise<Epmd> {
  const port = freePort();
  const logFile = join(folder, "epmd.log");
  const epmd = supervise(
    [join(installation.erlang, "epmd"), "-address", LOOPBACK, "-port", String(port)],
    { logFile, cwd: folder, env: {}, orphanSignal: "KILL" },
  );
  await untilReady(epmd, { name: "epmd", logFile, seconds: 30, isReady: () => accepts(port) });
  return { port, stop: () => epmd.end("KILL") };
}

// Binding the port to see whether it is taken could steal it from epmd.
async function accepts(port: number): Promise<boolean> {
  const connection = await Deno.connect({ hostname: LOOPBACK, port }).catch(() => undefined);
  connection?.close();
  return connection !== undefined;
}
