// host/broker/amqp/wire.ts reaches into amqplib. This fails if an upgrade moves what it reaches for.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import {
  destroy,
  FrameWriter,
  listen,
  maxPropertyBytesOf,
} from "../../../host/broker/amqp/wire.ts";
import { parseAddresses } from "../../../host/broker/connection/address.ts";
import { connect, openChannel } from "../../../host/broker/connection/connect.ts";
import { encodeProperties } from "../../../host/message/properties.ts";
import { freshVhost } from "../../support/broker.js";
import { entries, hex, long, packProperties, typed } from "../../support/broker_frames.js";
import { proxy } from "../../support/proxy.js";
import { until } from "../../support/wait.js";

Deno.test("amqplib's internals are where wire.ts expects them", async () => {
  await using vhost = await freshVhost();
  await using network = await proxy(vhost);
  const model = await connect(parseAddresses(`${network.url}?heartbeat=0`)[0], "test");
  assert.equal(maxPropertyBytesOf(model), 131_072 - 20);

  // Not the first channel, so that its number matters.
  await openChannel(model);
  const channel = await openChannel(model, true);
  await channel.assertQueue("q");
  let confirmed = 0;
  const [arrived, returned] = [[], []];
  listen(channel, {
    confirmed: (tag, _multiple, accepted) => confirmed = Math.max(confirmed, accepted && tag),
    delivered: (message) => arrived.push(message),
    returned: (message) => returned.push(message),
  });
  const frameWriter = new FrameWriter(channel);
  // The large ones arrive in several reads from the socket.
  const sent = [0, 1, 131_000, 70_000, 5].map((size) => ({
    properties: packProperties({
      headers: entries({
        one: typed("d", hex("3ff0000000000000")),
        pad: typed("x", long(Buffer.alloc(size))),
      }),
    }),
    content: Buffer.alloc(3 * size, "abc"),
  }));
  for (const { properties, content } of sent) {
    frameWriter.publish("", "q", true, properties, content);
  }
  await until("every confirm", () => confirmed === sent.length);

  frameWriter.publish("", "nowhere", true, sent[1].properties, sent[1].content);
  await until("a return", () => returned.length === 1);
  assert.deepEqual(
    [returned[0].routingKey, returned[0].body].map((bytes) => Buffer.from(bytes).toString()),
    ["nowhere", "abc"],
  );

  const heardByAmqplib = [];
  await channel.consume("q", (message) => heardByAmqplib.push(message));
  await until("every message", () => arrived.length === sent.length);
  assert.deepEqual(
    arrived.map(({ properties, body }) => ({
      properties: Buffer.from(encodeProperties(properties)),
      content: Buffer.from(body),
    })),
    sent,
  );
  frameWriter.requeue(1);
  frameWriter.ack(5, true);
  await until("the one handed back", () => arrived[5]?.redelivered);
  await channel.deleteQueue("q");
  await until("the cancel", () => heardByAmqplib.length > 0);
  assert.deepEqual(heardByAmqplib, [null]);

  network.freeze();
  const closed = new Promise((resolve) => model.once("close", resolve));
  destroy(model);
  await closed;
});

Deno.test("small writes use up a channel's room too, and it hears when there is room again", async () => {
  await using vhost = await freshVhost();
  await using network = await proxy(vhost);
  const model = await connect(parseAddresses(`${network.url}?heartbeat=0`)[0], "test");
  const closed = new Promise((resolve) => model.once("close", resolve));
  const channel = await openChannel(model, true);
  let [published, confirmed, heardOfRoom] = [0, 0, false];
  listen(channel, { confirmed: (tag) => confirmed = Math.max(confirmed, tag) });
  const frames = new FrameWriter(channel, { sent: () => heardOfRoom = frames.hasRoom });

  network.freeze("toBroker");
  const body = new Uint8Array(8 * 1024);
  // The kernel's buffers take some megabytes first.
  for (; frames.hasRoom; published++) {
    assert.ok(published * body.length < 64 * 2 ** 20, "the writer takes publishes without end");
    frames.publish("", "nowhere", false, encodeProperties({}), body);
    // Each is then a write of its own.
    await Promise.resolve();
  }
  assert.ok(!heardOfRoom);
  network.thaw();
  await until("room, and every confirm", () => heardOfRoom && confirmed === published);
  destroy(model);
  await closed;
});
