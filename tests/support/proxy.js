import { Buffer } from "node:buffer";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { LOOPBACK } from "../../host/cli/local_broker/mod.ts";

const DIRECTIONS = ["toBroker", "toClient"];

/** What a client sends before its first frame: "AMQP" and four bytes of version. */
const GREETING = 8;
/** How both sides begin in AMQP 1.0, in which a host keeps queues alive on RabbitMQ 4. */
const AMQP_10_GREETING = Buffer.from("AMQP\x03\x01\x00\x00");
const METHOD_FRAME = 1;
const FRAME_END = 0xce;

/**
 * A network that misbehaves on request, in front of a vhost, a broker or a cluster's node. What the
 * broker sends takes `latency` milliseconds.
 *
 * `intercept(inject)` is called for each connection, and returns a function that sees each of its
 * AMQP 0-9-1 methods as `{ direction, channel, payload }`. That may return another payload, or
 * `null` to drop the frame. `inject` takes the same fields, and sends a method of the test's own.
 */
export async function proxy(target, { latency = 0, intercept } = {}) {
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
    const onMethod = intercept?.(({ direction, channel, payload }) => {
      const socket = direction === "toBroker" ? broker : client;
      if (socket.writable) socket.write(methodFrame(channel, payload));
    });
    const open = (direction, from, to, latency) =>
      valve(from, to, () => frozen.has(direction), {
        latency,
        rewrite: onMethod && rewriter(direction, onMethod),
      });
    const link = {
      sockets: [client, broker],
      valves: [open("toBroker", client, broker), open("toClient", broker, client, latency)],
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
function valve(from, to, isFrozen, { latency, rewrite = (bytes) => bytes }) {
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
  from.on("data", (bytes) => forward(() => to.write(rewrite(bytes))));
  from.on("end", () => forward(() => to.end()));
  from.on("error", () => forward(() => to.destroy()));
  to.on("drain", release);
  return release;
}

// Passes on whole frames only, so that an injected one never lands inside another.
function rewriter(direction, onMethod) {
  let unread = Buffer.alloc(0);
  let protocol;
  const take = (count) => {
    const bytes = unread.subarray(0, count);
    unread = unread.subarray(count);
    return bytes;
  };
  return (bytes) => {
    unread = Buffer.concat([unread, bytes]);
    const passed = [];
    if (!protocol && unread.length >= GREETING) {
      protocol = AMQP_10_GREETING.equals(unread.subarray(0, GREETING)) ? "1.0" : "0-9-1";
      if (direction === "toBroker") passed.push(take(GREETING));
    }
    if (protocol === "1.0") passed.push(take(unread.length));
    while (unread.length >= 8 && unread.length >= 8 + unread.readUInt32BE(3)) {
      const frame = take(8 + unread.readUInt32BE(3));
      const channel = frame.readUInt16BE(1);
      const payload = frame[0] === METHOD_FRAME
        ? onMethod({ direction, channel, payload: frame.subarray(7, -1) })
        : undefined;
      if (payload !== null) passed.push(payload ? methodFrame(channel, payload) : frame);
    }
    return Buffer.concat(passed);
  };
}

function methodFrame(channel, payload) {
  const head = Buffer.alloc(7, METHOD_FRAME);
  head.writeUInt16BE(channel, 1);
  head.writeUInt32BE(payload.length, 3);
  return Buffer.concat([head, payload, Buffer.of(FRAME_END)]);
}
