// An HTTP port. It is served by node:http, since Deno.serve can neither count nor close connections.

import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { getLogger } from "@logtape/logtape";
import { messageOf } from "../api/errors.ts";
import { limitConnections } from "./connections.ts";
import { type Handler, toListener } from "./fetch_adapter.ts";

const log = getLogger(["warren", "host"]);

export interface Door {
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
  door: Door,
  maxConnections: number,
  handler: Handler,
): Promise<Listening> {
  const server = createServer(SERVER_OPTIONS);
  const connections = limitConnections(server, maxConnections, door.purpose);
  server.on("request", toListener(handler));
  await bind(server, door);
  // Without a listener, one failed accept would end the host.
  server.on("error", (error) => {
    log.warn("The {purpose} could not accept a connection: {cause}", {
      purpose: door.purpose,
      cause: messageOf(error),
    });
  });
  return {
    origin: `http://${authority(door, (server.address() as AddressInfo).port)}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        connections.drain();
      }),
  };
}

async function bind(server: Server, door: Door): Promise<void> {
  const { purpose, hostname, variable, flexible } = door;
  const last = flexible ? Math.min(door.port + MAX_STEPS, 65535) : door.port;
  for (let port = door.port;; port++) {
    try {
      await once(server.listen({ host: hostname, port, backlog: BACKLOG }), "listening");
    } catch (error) {
      if (isTaken(error) && port < last) continue;
      throw cannotListen(door, port, error);
    }
    if (port === door.port) return;
    log.warn("Port {taken} is in use, so the {purpose} takes {port}. Set {variable} to choose", {
      taken: door.port,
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

function cannotListen(door: Door, port: number, error: unknown): Error {
  const cause = isTaken(error)
    ? `that port is in use. Set ${door.variable} to another`
    : messageOf(error);
  return new Error(`The ${door.purpose} cannot listen on ${authority(door, port)}: ${cause}`);
}

function authority({ hostname }: Door, port: number): string {
  return `${hostname.includes(":") ? `[${hostname}]` : hostname}:${port}`;
}
