import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { privateBroker } from "../../support/broker.js";
import { times } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { peer as connect } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

Deno.test("messages that came back run under an alarm, and their late copies are whole", async () => {
  await using broker = await privateBroker();
  await using seen = witness();
  await using files = await project({
    "functions/big.js": seen.source(
      `{ body: "bytes" }`,
      "({ length }, ctx) => report(ctx.message.messageId, ctx, { length })",
    ),
  });
  await using peer = await connect(broker.url);
  await peer.channel.assertQueue("big", { arguments: { "x-queue-type": "quorum" } });
  await times(20, (n) => peer.send("big", new Uint8Array(200_000), { messageId: `m${n}` }));
  const channel = await peer.connection.createChannel();
  await times(20, () => until("a message", () => channel.get("big")));
  await channel.close();
  await broker.alarm(true);
  await using _host = await startHost(files, broker.url);
  await seen.saw(/^m/, 20);
  await broker.alarm(false);
  await seen.saw(/^m/, 40);
  assert.deepEqual(new Set(seen.of(/^m/).map(({ length }) => length)), new Set([200_000]));
});

Deno.test("a direct reply at max-connections is still sent after a reconnection", async () => {
  await using fixture = await scene({ "functions/echo.js": "export default (text) => text;" }, {
    start: false,
  });
  await using network = await proxy(fixture.vhost);
  const host = await fixture.startHost({ url: network.url });
  await fixture.vhost.api("PUT", `/vhost-limits/${fixture.vhost.name}/max-connections`, {
    value: 3,
  });
  const [channel, replies] = [await fixture.peer.connection.createChannel(), []];
  const replyTo = "amq.rabbitmq.reply-to";
  await channel.consume(replyTo, ({ content }) => replies.push(`${content}`), { noAck: true });
  const ask = (text) => {
    channel.sendToQueue("echo", Buffer.from(text), { replyTo });
    return until(`the reply ${text}`, () => replies.includes(text));
  };
  await ask("before");
  network.cut();
  await host.logged({ message: /Connected to/ }, 2);
  await ask("after");
  // The cut may have come before the first request's ack, and then that is answered again.
  assert.deepEqual(replies.filter((text) => text !== "before"), ["after"]);
});

Deno.test("a timeout is answered without waiting for its code to stop", async () => {
  await using fixture = await scene({
    "functions/slow.js": `export const config = { timeout: "1s" };
      export default (text, { signal }) =>
        text === "quick" || new Promise(() => signal.onabort = () => console.log("late"));`,
  });
  const stuck = fixture.peer.call("slow", "stuck");
  await fixture.host.logged({ message: "late" });
  await Promise.all([stuck, fixture.peer.call("slow", "quick")]);
  assert.deepEqual(fixture.peer.replies.map(({ error }) => error), ["timeout", undefined]);
});
