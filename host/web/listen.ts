import { getLogger } from "@logtape/logtape";
import { messageOf } from "../contract/errors.ts";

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

const MAX_STEPS = 20;

export interface Listening {
  server: Deno.HttpServer<Deno.NetAddr>;
  /** Such as "http://127.0.0.1:8080". */
  origin: string;
}

export function listen(door: Door, handler: Deno.ServeHandler<Deno.NetAddr>): Listening {
  const { purpose, hostname, variable, flexible } = door;
  const host = hostname.includes(":") ? `[${hostname}]` : hostname;
  for (let port = door.port;; port++) {
    try {
      const server = Deno.serve({ hostname, port, onListen: () => {} }, handler);
      if (port !== door.port) {
        log.warn(
          "Port {taken} is in use, so the {purpose} takes {port}. Set {variable} to choose",
          {
            taken: door.port,
            purpose,
            port,
            variable,
          },
        );
      }
      return { server, origin: `http://${host}:${server.addr.port}` };
    } catch (error) {
      const taken = error instanceof Deno.errors.AddrInUse;
      if (taken && flexible && port < Math.min(door.port + MAX_STEPS, 65535)) continue;
      const cause = taken ? `that port is in use. Set ${variable} to another` : messageOf(error);
      throw new Error(`The ${purpose} cannot listen on ${host}:${port}: ${cause}`);
    }
  }
}
