// A broker that keeps a connection healthy, but drops a confirm or the answer to a method. With a
// heartbeat of 1 s, a confirm is overdue after 3 s and a method after 9 s.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { setTimeout as sleep } from "node:timers/promises";
import { parseAddresses } from "../../../host/broker/connection/address.ts";
import { Session } from "../../../host/broker/connection/session.ts";
import { freshVhost } from "../../support/broker.js";
import { hex, short } from "../../support/broker_frames.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { peer } from "../../support/peer.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";

const METHOD = {
  ack: 0x003c_0050,
  declareOk: 0x0032_000b,
  bind: 0x0032_0014,
  unbindOk: 0x0032_0033,
};
const is = (name, payload) => payload.readUInt32BE(0) === METHOD[name];

/** A session whose confirms pass through `onConfirm`, and the texts that reach the queue "q". */
async function publishing(onConfirm) {
  await using cleanup = new AsyncDisposableStack();
  const vhost = cleanup.use(await freshVhost());
  const arrived = await cleanup.use(await peer(vhost.url)).collect("q");
  const intercept = (inject) => (method) =>
    is("ack", method.payload) ? onConfirm(method, inject) : undefined;
  const network = cleanup.use(await proxy(vhost, { intercept }));
  const session = await Session.open(parseAddresses(`${network.url}?heartbeat=1`)[0], "test");
  cleanup.defer(() => session.end());
  const owned = cleanup.move();
  return {
    session,
    texts: () => arrived.map(({ text }) => text).join(""),
    /** Its `status` is set once the publish has a receipt. */
    send(text, queue = "q") {
      const sent = {};
      session.publisher.send("", queue, { properties: {}, body: Buffer.from(text) }, true)
        .then(({ status }) => sent.status = status, (error) => sent.status = error.name);
      return sent;
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

async function statusesOf(...sent) {
  await until("the receipts", () => sent.every(({ status }) => status));
  return sent.map(({ status }) => status);
}

concurrentTests({
  async "publishes that one channel never confirms are repeated in order on another"() {
    // The new channel may get the old one's number, but only after the probe has been confirmed.
    let probed = false;
    await using fixture = await publishing(({ channel }) => {
      probed ||= channel !== 1;
      return probed ? undefined : null;
    });
    const { send, session, texts } = fixture;
    const sent = [send("a"), send("b"), send("x", "missing"), send("c")];
    assert.deepEqual(await statusesOf(...sent), [
      "confirmed",
      "confirmed",
      "returned",
      "confirmed",
    ]);
    assert.deepEqual(await statusesOf(send("d")), ["confirmed"]);
    await until("the last message", () => texts().endsWith("d"));
    assert.deepEqual([texts(), session.signal.aborted], ["abcabcd", false]);
  },

  async "a queue that takes nothing on any channel is waited for, and only one publish is repeated"() {
    const held = [];
    let probes = 0;
    // As a queue without a majority: silent on the old channel, and then nacking or silent on new ones.
    await using fixture = await publishing((confirm, inject) => {
      if (confirm.channel === 1) held.push(() => inject(confirm));
      else if (++probes === 1) return Buffer.concat([hex("003c0078"), confirm.payload.subarray(4)]);
      return null;
    });
    const sent = [..."abc"].map((text) => fixture.send(text));
    await until("two probes", () => probes === 2 && fixture.texts().length >= 5);
    assert.deepEqual(sent, [{}, {}, {}]);
    for (const release of held) release();
    assert.deepEqual(await statusesOf(...sent), Array(3).fill("confirmed"));
    assert.equal(fixture.texts(), "abcaa");
  },

  async "nothing is repeated or ended during an alarm"() {
    let unblock;
    await using fixture = await publishing((confirm, inject) => {
      const tell = (...parts) => inject({ ...confirm, channel: 0, payload: Buffer.concat(parts) });
      tell(hex("000a003c"), short("low on memory"));
      unblock = () => [tell(hex("000a003d")), inject(confirm)];
      return null;
    });
    const sent = fixture.send("a");
    await until("the alarm", () => fixture.session.blocked);
    // Nothing marks a probe that is not made, so this outlasts the time for one.
    await sleep(6000);
    unblock();
    assert.deepEqual([await statusesOf(sent), fixture.texts()], [["confirmed"], "a"]);
  },

  async "a host whose method is never answered connects again, and finishes the message"() {
    await using fixture = await scene({
      "functions/post.js": `export default (text, ctx) => ctx.publish("results", text);`,
    }, { start: false });
    const results = await fixture.peer.collect("results");
    let dropped = 0;
    await using network = await proxy(fixture.vhost, {
      intercept: () => ({ payload }) =>
        is("declareOk", payload) && payload.includes("results") && !dropped++ ? null : undefined,
    });
    await using host = await fixture.startHost({ url: `${network.url}?heartbeat=1` });
    await fixture.peer.send("post", "kept");
    await host.logged({ message: /Lost the connection .* left a method unanswered for 9 s/ });
    await until("the result", () => results.length > 0);
    assert.deepEqual(results.map(({ text }) => text), ["kept"]);
  },

  async "a binding is put back if the connection ends before its removal has been checked"() {
    const source = (key) =>
      `export const config = { routingKey: "${key}" }; export default () => {};`;
    await using fixture = await scene({ "functions/audit.js": source("former") }, { start: false });
    let [cut, boundAgain] = [false, false];
    await using network = await proxy(fixture.vhost, {
      intercept: () => ({ payload }) => {
        boundAgain ||= cut && is("bind", payload) && payload.includes("former");
        if (cut || !is("unbindOk", payload)) return;
        cut = true;
        network.cut();
      },
    });
    await using _host = await fixture.startHost({ url: network.url });
    fixture.project.write("functions/audit.js", source("latter"));
    await until("the binding", () => boundAgain);
  },
});
