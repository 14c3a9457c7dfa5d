// Messages wait in queues across upgrades. These bytes are what the first release wrote: add
// fixtures for a new format, and never change these.

import assert from "node:assert/strict";
import {
  entries,
  hex,
  long,
  packProperties,
  rawClient,
  typed,
} from "../../support/broker_frames.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";

const text = (value) => typed("S", long(value));
const stored = (headers, others) =>
  packProperties({ headers: entries(headers), deliveryMode: [2], ...others });

const COPY = {
  "mine": typed("l", hex("0020000000000001")),
  "warren-queue": text("report"),
  "warren-exchange": text("shop"),
  "warren-routing-key": text("order.paid"),
  "warren-expiration": text("60000"),
  "warren-user-id": text("alice"),
  "warren-delivery-mode": typed("I", hex("00000001")),
  "warren-original-CC": typed("A", long(text("audit"))),
};
const RETRY = stored({ ...COPY, "warren-next-attempt": typed("I", hex("00000003")) }, {
  ...{ messageId: "m-1", userId: "guest" },
});
const WRAPPER = stored({
  "warren-due": typed("l", hex("0000018bcfe56800")),
  "warren-to-key": text("report"),
  "warren-properties": typed("x", long(RETRY)),
  "warren-tries": typed("I", hex("00000001")),
}, { userId: "guest" });
const WRAPPER_FOR_EXCHANGE = stored({
  "warren-due": typed("l", hex("0000018bcfe56800")),
  "warren-to-exchange": text("warren"),
  "warren-to-key": text("key"),
  "warren-properties": typed("x", long(hex("1080 02 03 6d2d32"))),
});
const DEAD_LETTER = stored({
  ...COPY,
  "warren-error": text("failed"),
  "warren-error-id": text("0123456789ab"),
  "warren-attempts": typed("I", hex("00000005")),
  "warren-failed-at": text("2023-11-14T22:13:20.000Z"),
  "warren-function": text("report"),
  "warren-host": text("box.ba9876543210"),
  "warren-error-message": text("Broken"),
}, { messageId: "m-1", userId: "guest" });

const FIRST_PUBLISHED = {
  ...{ exchange: "shop", routingKey: "order.paid", expiration: "60000", userId: "alice" },
  ...{ deliveryMode: 1, messageId: "m-1", redelivered: false, body: "body" },
  headers: { mine: "9007199254740993", CC: ["audit"] },
};

const reportScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/report.js": `
      export const config = { routingKey: "key" };
      const digits = (_, value) => typeof value === "bigint" ? String(value) : value;
      export default (body, { message, attempt, publish }) =>
        publish("seen", JSON.stringify({ ...message, body, attempt }, digits));`,
    }),
  );
  const raw = use(await rawClient(fixture.vhost.url));
  await fixture.peer.channel.assertQueue("seen");
  const seen = async () => (await fixture.peer.take("seen")).json;
  return { ...fixture, raw, seen };
});

Deno.test("a host reads what the first release stored for a retry", async () => {
  const { raw, seen } = await reportScene();
  await raw.send("report", RETRY, "body");
  assert.deepEqual(await seen(), { ...FIRST_PUBLISHED, attempt: 3 });
});

Deno.test("a host reads what the first release stored for a delayed message", async () => {
  const { raw, seen } = await reportScene();
  await raw.send("warren.due", WRAPPER, "body");
  assert.deepEqual(await seen(), { ...FIRST_PUBLISHED, attempt: 3 });
  await raw.send("warren.due", WRAPPER_FOR_EXCHANGE, "body");
  const { exchange, routingKey, messageId } = await seen();
  assert.deepEqual([exchange, routingKey, messageId], ["warren", "key", "m-2"]);
});

Deno.test("a host reads what the first release stored for a dead letter", async () => {
  const { raw, seen, warren } = await reportScene();
  await raw.send("report.dead", DEAD_LETTER, "body");
  const letter = JSON.parse((await warren("dead", "show", "report", "--json")).stdout);
  assert.partialDeepStrictEqual(letter, {
    ...{ id: "0123456789ab", error: "failed", errorMessage: "Broken", attempts: 5 },
    ...{ failedAt: "2023-11-14T22:13:20.000Z", function: "report", host: "box.ba9876543210" },
  });
  await warren("dead", "replay", "report", "0123456789ab");
  assert.deepEqual(await seen(), { ...FIRST_PUBLISHED, attempt: 1 });
});

Deno.test("a host does not share a store's function with the first release, whose keys differ", async () => {
  await using fixture = await scene({
    "functions/once.js": `export const config = { idempotency: true }; export default () => 1;`,
  });
  const { arguments: own } = (await fixture.vhost.queues()).find(({ name }) =>
    name === "warren.store.once"
  );
  // The first release declared its marker with the store's id alone.
  const [id] = /^warren\.sqlite-[\da-f]+-\d+/.exec(own["x-dead-letter-exchange"]);
  const theirs = { ...own, "x-dead-letter-exchange": id };
  await assert.rejects(
    fixture.peer.channel.assertQueue("warren.store.once", { arguments: theirs }),
    {
      code: 406,
    },
  );
});
