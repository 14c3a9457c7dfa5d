// What RabbitMQ 4.3, LavinMQ and a failing broker would send, played by a proxy.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { hex, short } from "../../support/broker_frames.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source } from "../../support/function_source.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";

const CONNECTION_OPEN = "000a0028";
const CONNECTION_CLOSE = "000a0032";
const CHANNEL_CLOSE = "00140028";
const QUEUE_DECLARE = "0032000a";

const NAME = "(_, { name }) => name";

const idOf = (payload) => payload.toString("hex", 0, 4);

function refusal(method, code, text, cause) {
  return Buffer.concat([hex(method), Buffer.of(code >> 8, code), short(text), hex(cause)]);
}

/** A proxy that closes the connection, in the broker's place, at each method that `refuses`. */
function closing(vhost, refuses, code, text) {
  return proxy(vhost, {
    intercept: (inject) => {
      let closed = false;
      return ({ direction, payload }) => {
        if (closed) return null;
        if (direction !== "toBroker" || !refuses(payload)) return;
        closed = true;
        const close = refusal(CONNECTION_CLOSE, code, text, idOf(payload));
        inject({ direction: "toClient", channel: 0, payload: close });
        return null;
      };
    },
  });
}

async function deprecatedArgument() {
  const names = Array.from({ length: 8 }, (_, n) => `sound${n}`);
  const old = source(NAME, { queue: { arguments: { "x-queue-master-locator": "min-masters" } } });
  await using fixture = await scene({
    ...Object.fromEntries(names.map((name) => [`functions/${name}.js`, source(NAME)])),
    "functions/old.js": old,
  }, { start: false });
  await using network = await closing(
    fixture.vhost,
    (payload) => idOf(payload) === QUEUE_DECLARE && payload.includes("x-queue-master-locator"),
    541,
    "INTERNAL_ERROR - Feature `queue_master_locator` is deprecated.",
  );
  const host = await fixture.startHost(network);
  await host.logged({ function: "old", message: /functions\/old.js.*queue_master_locator/ });
  for (const name of names) assert.equal((await fixture.peer.call(name)).text, name);
  assert.deepEqual(host.find({ level: /warn|error/ }).map((record) => record.function), ["old"]);
}

async function vhostDown() {
  await using fixture = await scene({ "functions/plain.js": source(NAME) }, { start: false });
  const { name } = fixture.vhost;
  let down = true;
  await using network = await closing(
    fixture.vhost,
    (payload) => down && idOf(payload) === CONNECTION_OPEN,
    541,
    `INTERNAL_ERROR - access to vhost '${name}' refused for user 'guest': vhost '${name}' is down`,
  );
  const host = await fixture.startHost({ url: network.url, ready: false });
  await host.logged({ message: /is down. Trying again/ });
  down = false;
  await host.logged({ event: "ready", serving: 1 });
}

async function lavinMqWording() {
  const file = source(`(_, { publish }) => publish("nowhere", "")`, { exchange: "events" });
  await using fixture = await scene({ "functions/sends.js": file }, { start: false });
  let reworded = 0;
  await using network = await proxy(fixture.vhost, {
    intercept: () => ({ payload }) => {
      const [, kind, name] = /NOT_FOUND - no (queue|exchange) '(.*?)'/.exec(payload) ?? [];
      if (idOf(payload) !== CHANNEL_CLOSE || !kind) return;
      reworded++;
      const text = `NOT_FOUND - ${
        kind === "queue" ? "Queue" : "Exchange"
      } '${name}' doesn't exists`;
      return refusal(CHANNEL_CLOSE, 404, text, QUEUE_DECLARE);
    },
  });
  await fixture.startHost(network);
  assert.equal((await fixture.peer.call(["events", "sends"])).error, "unroutable");
  assert.equal(await fixture.peer.depth("sends.dead"), 0);
  assert.ok(reworded > 0);
}

concurrentTests({
  "a broker that closes the connection over an argument fails that function alone":
    deprecatedArgument,
  "a broker that says that the vhost is down is waited for": vhostDown,
  "a broker that words a missing queue as LavinMQ does still gets its queues": lavinMqWording,
});
