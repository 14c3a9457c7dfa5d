import { randomInt } from "node:crypto";
import { connect } from "node:net";

export const LOOPBACK = "127.0.0.1";

const PROTOCOL_HEADER = "AMQP\x00\x00\x09\x01";
const METHOD_FRAME = 1;

export function isFree(port: number): boolean {
  try {
    Deno.listen({ hostname: LOOPBACK, port }).close();
    return true;
  } catch (error) {
    if (error instanceof Deno.errors.AddrInUse) return false;
    throw error;
  }
}

/**
 * A free port below the ephemeral range. One from `listen(0)` could be given to any outgoing
 * connection in the seconds that a broker takes to start or restart.
 */
export function freePort(): number {
  while (true) {
    const port = randomInt(10_000, 32_768);
    if (isFree(port)) return port;
  }
}

/** An open port is not enough: Docker accepts connections before the broker behind it does. */
export function speaksAmqp(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ host: LOOPBACK, port, timeout: 2000 });
    let greeted = false;
    socket.on("connect", () => socket.write(PROTOCOL_HEADER));
    socket.on("data", (bytes: Uint8Array) => {
      greeted = bytes[0] === METHOD_FRAME;
      socket.destroy();
    });
    socket.on("timeout", () => socket.destroy());
    socket.on("error", () => socket.destroy());
    socket.on("close", () => resolve(greeted));
  });
}
