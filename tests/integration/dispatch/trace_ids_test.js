// Trace ids with no exporter. With one, see ../web/traces_test.js.

import assert from "node:assert/strict";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const FILES = {
  "functions/order.js": `
    export const config = { retry: { delay: 1 } };
    export default async (id, { attempt, call, log, publish, message }) => {
      log.info("ran", { id, headers: Object.keys(message.headers).join() });
      if (attempt === 1) throw new Error("Not yet");
      await call("price", id);
      publish("ship", id, { delay: 1 });
      publish("outside", id);
    };`,
  "functions/price.js": `export default (id, { log }) => log.info("ran", { id });`,
  "functions/ship.js": `export default (id, { log }) => log.info("ran", { id });`,
  "functions/bulk.js": `
    export const config = { batch: { size: 2, wait: 1 }, retry: false };
    export default (_, { log }) => {
      log.info("connecting");
      throw new Error("Cannot reach postgres://app:hunter2@db/shop");
    };`,
};

const shop = shared(async (use) => {
  const fixture = use(await scene(FILES, { env: { WARREN_LOG_LEVEL: "debug" } }));
  const { host, peer } = fixture;
  const outside = await peer.collect("outside");
  /** Sends an order. Resolves with the debug record of each call, and what left for outside. */
  const follow = async (id, headers) => {
    await peer.send("order", id, { headers });
    const { traceId } = await host.logged({ message: "ran", id });
    await host.logged({ event: "call", traceId }, 4);
    const sent = await until("a publication", () => outside.find(({ text }) => text === id));
    return { traceId, calls: host.find({ event: "call", traceId }), sent };
  };
  return { ...fixture, follow };
});

Deno.test("a message's retries, calls and publications keep its trace id", async () => {
  const { host, follow } = await shop();
  const { traceId, calls, sent } = await follow("o1");
  assert.match(traceId, /^[\da-f]{32}$/);
  const nameOf = (spanId) => calls.find((call) => call.spanId === spanId)?.function;
  assert.deepEqual(
    calls.map((call) => [call.function, call.attempt, call.outcome, nameOf(call.parentId)]).sort(),
    [
      ["order", 1, "failed", undefined],
      ["order", 2, "ok", undefined],
      ["price", 1, "ok", "order"],
      ["ship", 1, "ok", "order"],
    ],
  );
  await host.logged({ message: "ran", id: "o1" }, 4);
  const lines = host.find({ message: "ran", id: "o1" });
  assert.deepEqual(
    lines.map(({ spanId }) => spanId).sort(),
    calls.map(({ spanId }) => spanId).sort(),
  );
  assert.deepEqual(host.find({ function: "order", id: "o1" }).map(({ headers }) => headers), [
    "",
    "",
  ]);
  assert.equal(sent.headers.traceparent, undefined);
  assert.notEqual((await follow("o2")).traceId, traceId);
});

Deno.test("a sender's traceparent names the trace, and is passed on as it came", async () => {
  const { follow } = await shop();
  const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  const stale = `00-${"c".repeat(32)}-${"d".repeat(16)}-00`;
  const { traceId, calls, sent } = await follow("o3", { traceparent, "warren-cause": stale });
  assert.equal(traceId, "a".repeat(32));
  assert.equal(calls[0].parentId, "b".repeat(16));
  assert.equal(sent.headers.traceparent, traceparent);
});

Deno.test("a failed batch's line has its ids, and its dead letter no password", async () => {
  const { host, peer } = await shop();
  await peer.send("bulk", "a");
  const { spanId } = await host.logged({ event: "dead_letter", function: "bulk" });
  assert.equal((await host.logged({ message: "connecting" })).spanId, spanId);
  const { headers } = await peer.take("bulk.dead");
  assert.equal(headers["warren-error-message"], "Cannot reach postgres://app:***@db/shop");
});
