import { once } from "node:events";
import { connect, createServer } from "node:net";
import { LOOPBACK } from "../../host/cli/local_broker/mod.ts";

const DIRECTIONS = ["toBroker", "toClient"];

/**
 * A network that misbehaves on request, in front of a vhost, a broker or a cluster's node. What the
 * broker sends takes `latency` milliseconds.
 */
export async function proxy(target, { latency = 0 } = {}) {
  const links = new Set();
  const frozen = new Set();
  let refusing = false;

  const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    if (refusing) return client.resetAndDestroy();
    const broker = connect({
      host: LOOPBACK,
      port: target.port,
      noDelay: true,
      allowHalfOpen: true,
    });
    const link = {
      sockets: [client, broker],
      valves: [
        valve(client, broker, () => frozen.has("toBroker")),
        valve(broker, client, () => frozen.has("toClient"), latency),
      ],
    };
    links.add(link);
    for (const socket of link.sockets) {
      socket.on("close", () => link.sockets.every((s) => s.destroyed) && links.delete(link));
    }
  });
  await once(server.listen(0, LOOPBACK), "listening");
  const { port } = server.address();
  const cut = () => {
    for (const link of links) link.sockets.forEach((socket) => socket.destroy());
    links.clear();
  };

  return {
    port,
    /** The target's URL, through the proxy. */
    url: target.url && Object.assign(new URL(target.url), { port }).href,
    connections: () => links.size,
    /** Destroys every connection, and whatever a freeze was holding back. */
    cut,
    /** Resets new connections until `accept()`. Open ones carry on. */
    refuse: () => void (refusing = true),
    accept: () => void (refusing = false),
    /** Silently holds back "toBroker", "toClient" or both, on new connections too. */
    freeze(direction) {
      for (const name of chosen(direction)) frozen.add(name);
    },
    /** Delivers what was held back, in order, and carries on. */
    thaw(direction) {
      for (const name of chosen(direction)) frozen.delete(name);
      for (const link of links) link.valves.forEach((release) => release());
    },
    async [Symbol.asyncDispose]() {
      cut();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

function chosen(direction) {
  if (direction === undefined) return DIRECTIONS;
  if (DIRECTIONS.includes(direction)) return [direction];
  throw new Error(`The direction must be ${DIRECTIONS.join(" or ")}, not ${direction}`);
}

// Forwards one direction. A silent network hides a close as well as data, so both queue here.
function valve(from, to, isFrozen, latency) {
  const held = [];
  const release = () => {
    if (isFrozen()) return from.pause();
    for (const step of held.splice(0)) step();
    if (to.writableNeedDrain) from.pause();
    else from.resume();
  };
  const arrive = (step) => {
    held.push(step);
    release();
  };
  const forward = latency ? (step) => setTimeout(arrive, latency, step) : arrive;
  from.on("data", (bytes) => forward(() => to.write(bytes)));
  from.on("end", () => forward(() => to.end()));
  from.on("error", () => forward(() => to.destroy()));
  to.on("drain", release);
  return release;
}
