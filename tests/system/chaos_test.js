import assert from "node:assert/strict";
import { freshVhost } from "../support/broker.js";
import { cluster } from "../support/cluster.js";
import { startHost } from "../support/host.js";
import { peer } from "../support/peer.js";
import { project } from "../support/project.js";
import { proxy } from "../support/proxy.js";
import { until } from "../support/wait.js";
import { MixedLedger, TRACES } from "./chaos/mixed/ledger.js";
import { functionOf, KEY_SPAN, kindOf, messageOf } from "./chaos/mixed/messages.js";
import { mixed } from "./chaos/mixed/scenario.js";
import { faultsOf } from "./chaos/orders/audit.js";
import { orders } from "./chaos/orders/scenario.js";
import { reader } from "./chaos/reader.js";
import { chaos, CLUSTER } from "./chaos/run.js";
import { sender } from "./chaos/sender.js";
import { transfers } from "./chaos/transfers/scenario.js";
import { shared } from "../support/shared.js";

/** A short run has few faults, so its work must be slow enough for them to land in it. */
const PAUSE = 600;

const threeNodes = shared(async (use) => {
  const brokers = use(await cluster(CLUSTER));
  return { brokers };
});

Deno.test("a cluster loses no message to killed workers, hosts and nodes, cuts, an alarm, pauses or an edit", async () => {
  const { brokers } = await threeNodes();
  const report = await chaos(brokers.nodes, mixed({ count: 3000 }), { seed: 1, rounds: 1 });
  if (report.held) {
    console.log("Missing until an election:", report.held.count, report.held.evidence);
  }
  assert.ifError(report.trouble);
  assert.deepEqual([report.confirmed, report.lost, report.wrong], [3000, [], []]);
  assert.deepEqual(report.outOfOrder, []);
  assert.ok(report.sequenced > 100);
});

Deno.test("transfers that are sent twice are booked once, under kills of workers, a host, a node and PostgreSQL", async () => {
  const { brokers } = await threeNodes();
  const report = await chaos(brokers.nodes, transfers({ count: 600, pause: PAUSE }), {
    ...{ seed: 1, rounds: 1, faults: ["workers", "host", "node", "database"] },
  });
  assert.ifError(report.trouble);
  assert.deepEqual([report.confirmed, report.lost, report.wrong], [600, [], []]);
  assert.ok(report.reruns > 0, "No fault cut a transaction short");
});

Deno.test("order workflows end rightly, under kills of workers, a host and PostgreSQL, a purge and an edit", async () => {
  const { brokers } = await threeNodes();
  const report = await chaos(brokers.nodes, orders({ count: 200, pause: PAUSE }), {
    ...{ seed: 1, rounds: 1, faults: ["workers", "host", "database", "purge", "edit"] },
  });
  assert.ifError(report.trouble);
  assert.deepEqual([report.lost, report.wrong], [[], []]);
  assert.deepEqual(report.states, { done: 120, failed: 40, cancelled: 40 });
  assert.ok(report.reruns > 0, "No fault cut a step short");
});

Deno.test("the checker catches transfers without a transaction, and hosts that misread a journal", async () => {
  const [{ wrongBalances }, { wrong }] = await Promise.all(
    [transfers, orders].map(async (scenario) => {
      await using vhost = await freshVhost();
      const options = { seed: 1, rounds: 1, faults: ["worker"] };
      return await chaos([vhost], scenario({ count: 20, broken: true }), options);
    }),
  );
  assert.ok(wrongBalances > 0);
  assert.match(wrong.join("\n"), /ran its step reserve again/);
  assert.match(wrong.join("\n"), /has not undone its step charge/);
});

Deno.test("a cluster is failed over, and a queue whose node is down is waited for", async () => {
  await using fixture = await threeNodes.take();
  const { brokers } = fixture;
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

Deno.test("the checker catches a host that acks early", async () => {
  await using vhost = await freshVhost();
  const { lost } = await chaos([vhost], mixed({ count: 1000, broken: true }), {
    ...{ seed: 1, rounds: 2, faults: ["host"], patience: 2000 },
  });
  assert.ok(lost.length > 0 && lost.length < 1000, `${lost.length} lost`);
  // With so little patience, a message that waits for the dead host's claim looks lost too.
  assert.ok(lost.some((n) => functionOf(n) === "job"));
});

Deno.test("the sender and the reader leave a node that has dropped a confirm or an answer", async () => {
  await using vhost = await freshVhost();
  await using client = await peer(vhost.url);
  for (const queue of ["job", ...TRACES]) await client.channel.assertQueue(queue);
  // The first basic.ack and the first basic.qos-ok.
  const toDrop = new Set([0x003c_0050, 0x003c_000b]);
  await using network = await proxy(vhost, {
    intercept: () => ({ payload }) => toDrop.delete(payload.readUInt32BE(0)) ? null : undefined,
  });
  const [scenario, ended] = [mixed({ count: 1 }), new AbortController()];
  const { ledger } = scenario;
  using publisher = sender([network], scenario, ended.signal, 500);
  using _traces = reader([network], scenario, ended.signal, 500);
  using _ended = { [Symbol.dispose]: () => ended.abort() };
  await publisher.send([0]);
  assert.ok(publisher.repeated > 0 && publisher.silences > 0);
  await client.send("results", result(0).content);
  await until("the trace", () => ledger.outstanding() === 0);
  assert.deepEqual([ledger.report().confirmed, toDrop.size], [1, 0]);
});

Deno.test("the checker tells right traces from wrong, repeated and missing ones", () => {
  const ledger = new MixedLedger();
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

/** The first `count` numbers of a kind, and a ledger in which they are confirmed. */
function confirmed(kind, count, step = 1, from = 0) {
  const [ledger, numbers] = [new MixedLedger(), []];
  for (let n = from; numbers.length < count; n += step) if (kindOf(n) === kind) numbers.push(n);
  for (const n of numbers) ledger.confirm(n);
  return { ledger, numbers };
}

const result = (n, properties = {}) => ({
  content: JSON.stringify({ n, value: n * 7 + 1 }),
  properties,
});

Deno.test("the checker takes a trace before its confirm, but not for what was never sent", () => {
  const ledger = new MixedLedger();
  ledger.send(0);
  ledger.trace("results", result(0));
  ledger.confirm(0);
  ledger.trace("results", result(100));
  ledger.trace("results", { content: "not JSON", properties: {} });
  const { lost, wrong } = ledger.report();
  assert.deepEqual([ledger.outstanding(), lost, wrong.length], [0, [], 2]);
});

Deno.test("the checker finds a first result out of order, and allows repeats and gaps", () => {
  const [first, other] = confirmed("ordered", 2).numbers;
  const [a, b, c, d] = confirmed("ordered", 4, KEY_SPAN, first).numbers;
  const disorderIn = (...numbers) => {
    const ledger = new MixedLedger();
    for (const n of numbers) ledger.sequence(n);
    return ledger.report().outOfOrder;
  };
  assert.deepEqual(disorderIn(a, b, a, b, c, a, d), []);
  assert.deepEqual(disorderIn(a, d, other), []);
  assert.deepEqual(disorderIn(a, d, b, c, b), [`${b} after ${d}`, `${c} after ${d}`]);
});

Deno.test("the checker takes a dead letter only from a message that is doomed", () => {
  const properties = { headers: { "warren-error": "doomed" } };
  for (const [kind, faults] of [["ordered doomed", 0], ["ordered", 1]]) {
    const { ledger, numbers: [n] } = confirmed(kind, 1);
    ledger.trace("ordered.dead", { content: messageOf(n).text, properties });
    const { lost, wrong } = ledger.report();
    assert.deepEqual([lost.length, wrong.length], [faults, faults]);
  }
});

Deno.test("the checker wants one stored result for an idempotent request and its duplicate", () => {
  for (const [second, faults] of [["first", 0], ["second", 1]]) {
    const { ledger, numbers } = confirmed("idempotent request", 2);
    const [one, other] = numbers.map(messageOf);
    assert.deepEqual([one.text, one.properties.messageId], [
      other.text,
      other.properties.messageId,
    ]);
    for (const [{ properties }, token] of [[one, "first"], [other, second]]) {
      ledger.trace("replies", { content: JSON.stringify({ key: 0, token }), properties });
    }
    assert.equal(ledger.report().wrong.length, faults);
  }
});

Deno.test("the checker finds runs that outpace their rate limit", () => {
  // The limit is one every 40 ms. Two hosts with a bucket each would run one every 20.
  for (const [interval, faults] of [[40, 0], [20, 1]]) {
    const { ledger, numbers } = confirmed("limited", 100);
    for (const [index, n] of numbers.entries()) {
      ledger.trace("results", result(n, { headers: { began: `${index * interval}` } }));
    }
    assert.equal(ledger.report().wrong.length, faults);
  }
});

Deno.test("the audit of an order allows a rerun before the record, and finds each kind of fault", () => {
  const execution = (name, at, more) => ({ name, at, key: name, token: name, ...more });
  const executions = [
    execution("step reserve", 1, { token: "cut short" }),
    execution("step reserve", 2),
    execution("step charge", 4),
    execution("undo charge", 6, { undoes: "step charge" }),
    execution("undo reserve", 8, { undoes: "step reserve" }),
  ];
  const recorded = executions.slice(1).map(({ name, at, token }) => ({ name, at: at + 1, token }));
  const right = {
    state: "failed",
    recorded,
    executions,
    charges: [102, -102],
    reserved: true,
    surveyed: false,
  };
  // Order 2 is unshippable.
  const faultsWith = (change) => [...faultsOf(2, { ...right, ...change })].join();
  const changing = (index, change) => ({
    executions: executions.with(index, { ...executions[index], ...change }),
  });
  assert.equal(faultsWith({}), "");
  assert.match(faultsWith({ state: "waiting" }), /is waiting/);
  assert.match(faultsWith({ surveyed: true }), /has sent a survey/);
  assert.match(faultsWith({ charges: [102, 102, -102] }), /has the charges/);
  assert.match(faultsWith(changing(0, { at: 4 })), /ran its step reserve again/);
  assert.match(faultsWith(changing(0, { key: "other" })), /changed the key/);
  assert.match(faultsWith(changing(4, { undoes: "cut short" })), /has not undone its step reserve/);
  assert.match(faultsWith(changing(4, { at: 5 })), /out of turn/);
});
