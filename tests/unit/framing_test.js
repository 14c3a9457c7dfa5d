import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { FRAME, Framing } from "../../host/broker/amqp/framing.ts";
import { MessageAssembler } from "../../host/broker/amqp/assembler.ts";
import { hex, packProperties, short } from "../support/broker_frames.js";

function frame(type, channel, payload) {
  const head = Buffer.alloc(7);
  head.writeUInt8(type, 0);
  head.writeUInt16BE(channel, 1);
  head.writeUInt32BE(payload.length, 3);
  return Buffer.concat([head, payload, Buffer.from([FRAME.end])]);
}

/** The frames of one message, whose body is cut into `piece` bytes. */
function framesOf({ channel, size, piece }) {
  const body = Buffer.alloc(size, `${channel}-${size}-${piece} `);
  const header = Buffer.alloc(14);
  header.writeBigUInt64BE(BigInt(size), 4);
  const lead = [
    frame(FRAME.method, channel, Buffer.from("deliver")),
    frame(FRAME.header, channel, header),
  ];
  const pieces = Array.from(
    { length: Math.ceil(size / piece) },
    (_, index) => frame(FRAME.body, channel, body.subarray(index * piece, (index + 1) * piece)),
  );
  return { frames: [...lead, ...pieces], expected: size > 0 ? [...lead, body] : lead };
}

Deno.test("frames and bodies come out whole, however the socket cuts or interleaves them", async () => {
  const size = fc.oneof(fc.nat(40), fc.nat(200_000));
  const message = fc.record({ size, piece: fc.integer({ min: 500, max: 131_000 }) });
  const cuts = fc.array(
    fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 70_000 })),
  );
  const property = fc.property(fc.array(message, { maxLength: 4 }), cuts, (messages, cuts) => {
    const sent = messages.map((one, index) => framesOf({ ...one, channel: 255 + index }));
    const longest = Math.max(0, ...sent.map(({ frames }) => frames.length));
    const turns = Array.from(
      { length: longest },
      (_, turn) => sent.flatMap(({ frames }) => frames[turn] ?? []),
    );
    const stream = Buffer.concat(turns.flat());

    const framing = new Framing();
    const got = [];
    for (let at = 0, turn = 0; at < stream.length; turn++) {
      framing.feed(
        new Uint8Array(stream.subarray(at, at += [...cuts, 65_536][turn % (cuts.length + 1)])),
      );
      for (let next; (next = framing.next());) got.push(next);
    }
    // Only now, so that a frame that a later one had written over would show.
    for (const [index, { expected }] of sent.entries()) {
      const own = got.filter(({ channel }) => channel === 255 + index);
      assert.deepEqual(own.map(({ bytes }) => Buffer.from(bytes)), expected);
    }
  });
  await fc.assert(property, { seed: 5, numRuns: 200 });
});

Deno.test("a stream that is not AMQP is refused before it fills memory", () => {
  const framing = new Framing();
  framing.feed(new TextEncoder().encode("HTTP/1.1 400 Bad Request"));
  assert.throws(() => framing.next(), /too long/);
});

const u64 = (value) => hex(value.toString(16).padStart(16, "0"));
const text = (bytes) => Buffer.from(bytes).toString();

/** The frames of one thing that a broker can say on a channel, and what its listener should hear. */
function said(channel, { kind, tag, flag, key, body }) {
  const method = (id, ...fields) =>
    frame(FRAME.method, channel, Buffer.concat([hex(id), ...fields]));
  const bit = Buffer.from([Number(flag)]);
  const route = [short("exchange"), short(key)];
  const header = [hex("003c 0000"), u64(Buffer.byteLength(body)), packProperties({ type: key })];
  const content = [
    frame(FRAME.header, channel, Buffer.concat(header)),
    ...body ? [frame(FRAME.body, channel, Buffer.from(body))] : [],
  ];
  return {
    ack: [[method("003c 0050", u64(tag), bit)], [tag, flag, true]],
    nack: [[method("003c 0078", u64(tag), bit)], [tag, flag, false]],
    deliver: [
      [method("003c 003c", short("consumer"), u64(tag), bit, ...route), ...content],
      [tag, flag, "exchange", key, key, body],
    ],
    return: [[method("003c 0032 0138", short("NO_ROUTE"), ...route), ...content], [key, body]],
    cancel: [[method("003c 001e", short("consumer"), bit)], ["left for amqplib"]],
  }[kind];
}

Deno.test("each channel's listener hears its own messages and confirms, in order", async () => {
  const one = fc.record({
    kind: fc.constantFrom("ack", "nack", "deliver", "return", "cancel"),
    tag: fc.maxSafeNat(),
    flag: fc.boolean(),
    key: fc.string(),
    body: fc.string(),
  });
  const property = fc.property(fc.array(fc.array(one), { maxLength: 3 }), (channels) => {
    const heard = channels.map(() => []);
    const assembler = new MessageAssembler((channel) => ({
      confirmed: (...all) => heard[channel].push(all),
      returned: ({ routingKey, body }) => heard[channel].push([routingKey, body].map(text)),
      delivered: ({ redelivered, exchange, routingKey, properties, body }, tag) =>
        heard[channel].push(
          [tag, redelivered, ...[exchange, routingKey, properties.type, body].map(text)],
        ),
    }));
    const sent = channels.map((all, channel) => all.map((one) => said(channel, one)));
    const queues = sent.map((all) => all.flatMap(([frames]) => frames));
    const turns = [];
    while (queues.some(({ length }) => length)) {
      turns.push(...queues.flatMap((q) => q.shift() ?? []));
    }
    const framing = new Framing();
    framing.feed(Buffer.concat(turns));
    for (let next; (next = framing.next());) {
      if (!assembler.take(next)) heard[next.channel].push(["left for amqplib"]);
    }
    assert.deepEqual(heard, sent.map((all) => all.map(([, expected]) => expected)));
  });
  await fc.assert(property, { seed: 6, numRuns: 200 });
});
