// Bounds what a server's connections take. Each has a file descriptor, which the host also needs for
// its broker and workers, and buffers from its first read on.

import type { IncomingMessage, Server } from "node:http";
import type { Socket } from "node:net";
import { getLogger } from "@logtape/logtape";
import { setImmediate } from "node:timers";

const log = getLogger(["warren", "host"]);

/** The limit to assume if the system's cannot be read. */
const USUAL_DESCRIPTORS = 1024;
const WARNING_INTERVAL = 60_000;

let descriptors: number | undefined;

/** How many files this process may have open. Deno has no call for that, but a child inherits it. */
export function descriptorLimit(): number {
  if (descriptors) return descriptors;
  try {
    const { stdout } = new Deno.Command("/bin/sh", { args: ["-c", "ulimit -n"] }).outputSync();
    const text = new TextDecoder().decode(stdout).trim();
    return descriptors = text === "unlimited" ? Infinity : Number(text) || USUAL_DESCRIPTORS;
  } catch {
    return descriptors = USUAL_DESCRIPTORS;
  }
}

export interface Connections {
  /** Closes each connection as soon as it has no request in hand. */
  drain(): void;
}

/**
 * Keeps `server` to `max` connections. One more closes the oldest that is not waiting for an answer.
 * Refusing the new one instead would let idle sockets lock out callers and health probes.
 */
export function limitConnections(server: Server, max: number, purpose: string): Connections {
  /** Each connection with its unanswered request, in the order in which they were last used. */
  const open = new Map<Socket, IncomingMessage | undefined>();
  let warnedAt = -Infinity;

  const markUsed = (socket: Socket, request?: IncomingMessage): void => {
    if (open.delete(socket)) open.set(socket, request);
  };

  server.on("connection", (socket: Socket) => {
    open.set(socket, undefined);
    socket.once("close", () => open.delete(socket));
    if (open.size <= max) return;
    // There always is one, if only the new connection itself.
    const [oldest] = open.entries().find(([, request]) => !request?.complete)!;
    open.delete(oldest);
    oldest.destroy();
    if (performance.now() - warnedAt < WARNING_INTERVAL) return;
    warnedAt = performance.now();
    log.warn("The {purpose} has reached its limit of {max} connections, and closes idle ones", {
      event: "connection_limit",
      purpose,
      max,
    });
  });

  server.on("request", (request, response) => {
    const { socket } = request;
    markUsed(socket, request);
    response.once("close", () => {
      // A client may have sent its next request already.
      if (open.get(socket) !== request) return;
      if (server.listening) markUsed(socket);
      else socket.destroySoon();
    });
  });

  return {
    drain(): void {
      for (const [socket, request] of open) if (!request) socket.destroy();
    },
  };
}

/**
 * Begins to read one new connection in each turn of the event loop, which is the pace at which Node
 * accepts them. Deno would read all of a burst's bodies into memory before any could be refused.
 */
export function paceConnections(server: Server): void {
  const unread = new Set<Socket>();
  let isScheduled = false;

  const readNext = (): void => {
    const [socket] = unread;
    if (unread.delete(socket)) socket.resume();
    isScheduled = unread.size > 0;
    if (isScheduled) setImmediate(readNext);
  };

  // An option of node:net's server, which `createServer` of node:http does not pass on.
  Object.assign(server, { pauseOnConnect: true });
  server.on("connection", (socket: Socket) => {
    unread.add(socket);
    socket.once("close", () => unread.delete(socket));
    if (!isScheduled) setImmediate(readNext);
    isScheduled = true;
  });
}
