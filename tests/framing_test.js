import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { FRAME, Framing } from "../host/broker/framing.ts";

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
