// An HTTP port. It is served by node:http, since Deno.serve can neither count nor close connections.

import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { getLogger } from "@logtape/logtape";
import { messageOf } from "../api/errors.ts";
import { limitConnections, paceConnections } from "./connections.ts";
import { type Handler, toListener } from "./fetch_adapter.ts";

const log = getLogger(["warren", "host"]);

export interface ListenOptions {
  /** What listens here, for messages. */
  purpose: string;
  hostname: string;
  port: number;
  /** The variable that sets the port. */
  variable: string;
  /** Take the next port if this one is in use. */
  flexible: boolean;
}

export interface Listening {
  /** Such as "http://127.0.0.1:8080". */
  origin: string;
  /** Takes no more connections, and resolves once every request in hand has been answered. */
  close(): Promise<void>;
}

const MAX_STEPS = 20;

const SERVER_OPTIONS = {
  headersTimeout: 10_000,
  // Longer than the 60 s for which load balancers commonly reuse a connection.
  keepAliveTimeout: 75_000,
  connectionsCheckingInterval: 1000,
  maxHeaderSize: 64 * 1024,
};

/** Connections that the kernel keeps for a host that is too busy to accept them. */
const BACKLOG = 4096;

/** Rejects with a message for the user if it cannot listen. */
export async function listen(
  listenOptions: ListenOptions,
  maxConnections: number,
  handler: Handler,
): Promise<Listening> {
  const server = createServer(SERVER_OPTIONS);
  const connections = limitConnections(server, maxConnections, listenOptions.purpose);
  paceConnections(server);
  server.on("request", toListener(handler));
  await bind(server, listenOptions);
  // Without a listener, one failed accept would end the host.
  server.on("error", (error) => {
    log.warn("The {purpose} could not accept a connection: {cause}", {
      purpose: listenOptions.purpose,
      cause: messageOf(error),
    });
  });
  return {
    origin: `http://${authority(listenOptions, (server.address() as AddressInfo).port)}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        connections.drain();
      }),
  };
}

async function bind(server: Server, listenOptions: ListenOptions): Promise<void> {
  const { purpose, hostname, variable, flexible } = listenOptions;
  const last = flexible ? Math.min(listenOptions.port + MAX_STEPS, 65535) : listenOptions.port;
  for (let port = listenOptions.port;; port++) {
    try {
      await once(server.listen({ host: hostname, port, backlog: BACKLOG }), "listening");
    } catch (error) {
      if (isTaken(error) && port < last) continue;
      throw cannotListen(listenOptions, port, error);
    }
    if (port === listenOptions.port) return;
    log.warn("Port {taken} is in use, so the {purpose} takes {port}. Set {variable} to choose", {
      taken: listenOptions.port,
      purpose,
      port,
      variable,
    });
    return;
  }
}

function isTaken(error: unknown): boolean {
  return Object(error).code === "EADDRINUSE";
}

function cannotListen(listenOptions: ListenOptions, port: number, error: unknown): Error {
  const cause = isTaken(error)
    ? `that port is in use. Set ${listenOptions.variable} to another`
    : messageOf(error);
  return new Error(
    `The ${listenOptions.purpose} cannot listen on ${authority(listenOptions, port)}: ${cause}`,
  );
}

function authority({ hostname }: ListenOptions, port: number): string {
  return `${hostname.includes(":") ? `[${hostname}]` : hostname}:${port}`;
}
