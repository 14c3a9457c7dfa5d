import { join, resolve } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { canRunContainer, startContainer } from "./container.ts";
import { startEpmd } from "./epmd.ts";
import { type Installation, systemInstallation } from "./installation.ts";
import { startNode } from "./node.ts";
import { isFree, LOOPBACK, speaksAmqp } from "./ports.ts";

export interface LocalBroker {
  url: string;
  /** Ends only what was started for this caller. */
  stop(): Promise<void>;
}

export interface LocalBrokerOptions {
  folder: string;
  port: number;
  /** Must be the same on every start, since it keeps two nodes off one folder. */
  distributionPort: number;
  say(line: string): void;
  signal?: AbortSignal;
  /** Run this RabbitMQ, rather than a container or the system's. */
  installation?: Installation;
}

/** A broker on RabbitMQ's usual port, whose data outlasts it. */
export function devBroker(
  stateDir: string,
  say: (line: string) => void,
  signal?: AbortSignal,
): Promise<LocalBroker> {
  const folder = resolve(join(stateDir, "rabbitmq"));
  return localBroker({ folder, port: 5672, distributionPort: 25672, say, signal });
}

/** The broker already on the port, else a container, else a private node. */
export async function localBroker(options: LocalBrokerOptions): Promise<LocalBroker> {
  const { folder, port, say, signal } = options;
  const url = `amqp://${LOOPBACK}:${port}`;
  if (await isServed(options)) {
    say(`Using the broker that is already on port ${port}`);
    return { url, stop: () => Promise.resolve() };
  }
  await Deno.mkdir(folder, { recursive: true, mode: 0o700 });

  if (!options.installation && await canRunContainer()) {
    say(`Starting RabbitMQ in a container on port ${port}`);
    try {
      return { url, stop: (await startContainer({ folder, port, signal })).stop };
    } catch (error) {
      signal?.throwIfAborted();
      say((error as Error).message);
    }
  }
  return { url, stop: await startPrivateNode(options) };
}

// A node holds its distribution port from before it opens its data until after it has closed it.
// While only that port is taken, a broker is starting or stopping, so wait to see which.
async function isServed(options: LocalBrokerOptions): Promise<boolean> {
  const { port, distributionPort, say, signal } = options;
  const deadline = Date.now() + 30_000;
  for (let round = 0; !await speaksAmqp(port); round++) {
    signal?.throwIfAborted();
    if (isFree(distributionPort)) {
      if (isFree(port)) return false;
      throw taken(port);
    }
    if (Date.now() > deadline) throw taken(distributionPort);
    if (round === 0) say("Waiting for a RabbitMQ that is starting or stopping");
    await delay(100);
  }
  return true;
}

function taken(port: number): Error {
  return new Error(
    `Cannot start RabbitMQ: port ${port} is taken by something that does not answer AMQP. ` +
      "Stop that program, or set AMQP_URL to a broker.",
  );
}

async function startPrivateNode(options: LocalBrokerOptions): Promise<() => Promise<void>> {
  const { folder, port, distributionPort, say, signal } = options;
  const installation = options.installation ?? await systemInstallation(say);
  signal?.throwIfAborted();
  say(`Starting RabbitMQ on port ${port}, with its data in ${folder}`);
  const epmd = await startEpmd(installation, folder);
  try {
    const node = await startNode({
      installation,
      folder,
      port,
      distributionPort,
      name: "warren@localhost",
      epmdPort: epmd.port,
      cookie: crypto.randomUUID(),
    }, signal);
    return async () => {
      await node.end("TERM");
      await epmd.stop();
    };
  } catch (error) {
    await epmd.stop();
    throw error;
  }
}
