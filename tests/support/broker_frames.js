// A client that writes and reads AMQP frames itself. Libraries decode headers with loss, so they
// cannot tell whether a copy has the original's bytes.

import { Buffer } from "node:buffer";
import { once } from "node:events";
import { connect } from "node:net";
import { until } from "./wait.js";

export const hex = (digits) => Buffer.from(digits.replace(/\s/g, ""), "hex");
const join = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const number = (width, value) => hex(value.toString(16).padStart(width * 2, "0"));
export const short = (text) => join([Buffer.from(text).length], text);
export const long = (text) => join(number(4, Buffer.from(text).length), text);

/** A table's entries from `{ name: typed }`, where `typed` is a type tag and its payload. */
export const entries = (fields) =>
  join(...Object.entries(fields).flatMap(([name, typed]) => [short(name), typed]));
export const typed = (tag, payload = "") => join(tag, payload);

const PROPERTIES = Object.entries({
  ...{ contentType: "short", contentEncoding: "short", headers: "long", deliveryMode: 1 },
  ...{ priority: 1, correlationId: "short", replyTo: "short", expiration: "short" },
  ...{ messageId: "short", timestamp: 8, type: "short", userId: "short", appId: "short" },
});
const WIDTHS = { V: 0, t: 1, b: 1, B: 1, s: 2, u: 2, I: 4, i: 4, f: 4, D: 5, d: 8, l: 8, T: 8 };

/** A content header's properties from their payloads, which are strings or bytes. */
export function packProperties(properties) {
  let flags = 0;
  const parts = PROPERTIES.flatMap(([name, kind], index) => {
    if (properties[name] === undefined) return [];
    flags |= 0x8000 >> index;
    return [({ short, long }[kind] ?? join)(properties[name])];
  });
  return join(number(2, flags), ...parts);
}

/** Each property's payload in hex, and each header's tag and payload. */
export function unpackProperties(bytes) {
  let at = 2;
  const take = (count) => bytes.subarray(at, at += count);
  const properties = { headers: {} };
  for (const [index, [name, kind]] of PROPERTIES.entries()) {
    if (!(bytes.readUInt16BE(0) & 0x8000 >> index)) continue;
    if (kind !== "long") {
      properties[name] = take(kind === "short" ? take(1)[0] : kind).toString("hex");
      continue;
    }
    for (const end = take(4).readUInt32BE() + at; at < end;) {
      const header = take(take(1)[0]).toString("latin1");
      const width = WIDTHS[String.fromCharCode(bytes[at])] ?? 4 + bytes.readUInt32BE(at + 1);
      properties.headers[header] = take(1 + width).toString("hex");
    }
  }
  return properties;
}

export async function rawClient(url) {
  const { hostname, port, username, password, pathname } = new URL(url);
  const socket = connect({ host: hostname, port, noDelay: true });
  let unread = Buffer.alloc(0);
  socket.on("data", (bytes) => unread = join(unread, bytes)).on("error", () => {});
  const write = (type, channel, payload) =>
    socket.write(join([type], number(2, channel), long(payload), [0xce]));
  const read = async () => {
    while (unread.length < 8 || unread.length < 8 + unread.readUInt32BE(3)) {
      await once(socket, "data");
    }
    const payload = unread.subarray(7, 7 + unread.readUInt32BE(3));
    unread = unread.subarray(8 + payload.length);
    return payload;
  };
  const answer = async () => {
    const payload = await read();
    if (/^(000a0032|00140028)/.test(payload.toString("hex"))) throw new Error(`${payload}`);
    return payload;
  };
  const ask = (channel, method, ...fields) => {
    write(1, channel, join(hex(method), ...fields));
    return answer();
  };

  socket.write(join("AMQP", [0, 0, 9, 1]));
  await answer();
  const login = long(`\0${username}\0${password}`);
  const tune = await ask(0, "000a 000b", long(""), short("PLAIN"), login, short("en_US"));
  write(1, 0, join(hex("000a 001f"), tune.subarray(4, 10), [0, 0]));
  await ask(0, "000a 0028", short(pathname.slice(1) || "/"), [0, 0]);
  await ask(1, "0014 000a", [0]);
  await ask(1, "0055 000a", [0]);

  return {
    /** The most bytes of properties that fit in a frame. */
    room: tune.readUInt32BE(6) - 20,
    /** Resolves once the broker has confirmed. `properties` are bytes, and `body` is not empty. */
    async send(queue, properties, body) {
      write(1, 1, join(hex("003c 0028 0000"), short(""), short(queue), [0]));
      write(2, 1, join(hex("003c 0000"), number(8, Buffer.from(body).length), properties));
      write(3, 1, body);
      await answer();
    },
    /** Waits for a message with a short body, and removes it. */
    async take(queue) {
      const get = () => ask(1, "003c 0046 0000", short(queue), [1]);
      await until(`a message in ${queue}`, async () => (await get()).readUInt16BE(2) === 71);
      const bytes = (await read()).subarray(12);
      return { bytes, properties: unpackProperties(bytes), body: await read() };
    },
    [Symbol.dispose]: () => socket.destroy(),
  };
}
