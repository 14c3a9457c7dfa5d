import assert from "node:assert/strict";
import { Ledger } from "./chaos/ledger.js";
import { ACKS_EARLY, chaos, CLUSTER } from "./chaos/run.js";
import { freshVhost } from "./support/broker.js";
import { cluster } from "./support/cluster.js";
import { startHost } from "./support/host.js";
import { peer } from "./support/peer.js";
import { project } from "./support/project.js";

Deno.test("a cluster", async (t) => {
  await using brokers = await cluster(CLUSTER);

  await t.step(
    "loses no message to killed workers, hosts and nodes, cuts or an alarm",
    async () => {
      const report = await chaos(brokers.nodes, { messages: 3000, seed: 1, rounds: 1 });
      assert.deepEqual([report.confirmed, report.lost, report.wrong], [3000, [], []]);
    },
  );

  await t.step("is failed over, and a queue whose node is down is waited for", async () => {
    const [first, , last] = brokers.nodes;
    await using files = await project({
      "functions/post.js": `export const config = { queue: { type: "quorum" } };
        export default (text, ctx) => ctx.publish("classic", text);`,
    });
    await using onFirst = await peer(first.url);
    await onFirst.channel.assertQueue("classic");
    await using host = await startHost(files, brokers.url);
    await first.stop();
    await host.logged({ message: /Connected to/ }, 2);
    await using onLast = await peer(last.url);
    await onLast.send("post", "kept", { persistent: true });
    const { message } = await host.logged({ message: /Waiting for room|Moved a message/ });
    assert.match(message, /Waiting for room/);
    await first.start();
    assert.equal((await onLast.take("classic")).text, "kept");
  });
});

Deno.test("the checker catches a host that acks early", async () => {
  await using vhost = await freshVhost();
  const { lost } = await chaos([vhost], {
    ...{ messages: 1000, seed: 1, rounds: 2, faults: ["host"] },
    ...{ warren: ACKS_EARLY, patience: 2000 },
  });
  assert.ok(lost.length > 0 && lost.length < 1000, `${lost.length} lost`);
});

Deno.test("the checker tells right traces from wrong, repeated and missing ones", () => {
  const ledger = new Ledger();
  // Message 0 is an event, and 2 a request.
  for (const n of [0, 2]) ledger.confirm(n);
  const trace = (queue, n, value, properties = {}) =>
    ledger.trace(queue, { content: JSON.stringify({ n, value }), properties });
  trace("results", 0, 1);
  trace("results", 0, 1);
  trace("replies", 2, 15, { correlationId: "c3" });
  trace("replies", 2, 14, { correlationId: "c2" });
  const { lost, wrong, duplicates } = ledger.report();
  assert.deepEqual([lost, wrong.length, duplicates], [[2], 2, 1]);
});
