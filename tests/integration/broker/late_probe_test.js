import assert from "node:assert/strict";
import { parseAddresses } from "../../../host/broker/connection/address.ts";
import { Session } from "../../../host/broker/connection/session.ts";
import { freshVhost } from "../../support/broker.js";
import { peer } from "../../support/peer.js";
import { proxy } from "../../support/proxy.js";
import { until } from "../../support/wait.js";

const [ACK, CHANNEL_OPEN] = [0x003c_0050, 0x0014_000a];

Deno.test("a probe has the publish's own body, though that is confirmed and reused meanwhile", async () => {
  await using vhost = await freshVhost();
  await using reader = await peer(vhost.url);
  const arrived = await reader.collect("q");
  let confirmLate;
  let confirms = 0;
  await using network = await proxy(vhost, {
    // The first confirm is held back until the probe asks for its channel.
    intercept: (inject) => (method) => {
      const kind = method.payload.readUInt32BE(0);
      if (kind === CHANNEL_OPEN) confirmLate?.();
      if (kind !== ACK || confirms++ > 0) return;
      confirmLate = () => inject(method);
      return null;
    },
  });
  await using cleanup = new AsyncDisposableStack();
  const session = await Session.open(parseAddresses(`${network.url}?heartbeat=1`)[0], "test");
  cleanup.defer(() => session.end());

  const body = new TextEncoder().encode("mine");
  await session.publisher.send("", "q", { properties: {}, body }, true);
  // A stream recycles its buffer now, and the body of a retry or a dead letter is freed.
  body.set(new TextEncoder().encode("next"));
  await until("the probe", () => arrived.length === 2);
  assert.deepEqual(arrived.map(({ text }) => text), ["mine", "mine"]);
});
