// Two hosts' subscriptions, stages, `decide` and `settle` run against a model of the broker's queues,
// in virtual time, through seeded scripts of messages, pauses, edits, lost connections and restarts.

import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Consumer } from "../../host/broker/consume/consumer.ts";
import { A_FUNCTION } from "../../host/config/portable.ts";
import { utf8 } from "../../host/message/bytes.ts";
import { joinTable, splitTable } from "../../host/message/table.ts";
import { locateStore } from "../../host/store/location.ts";
import { tempFolder } from "../support/broker_folder.js";
import { virtualClock } from "./model/clock.js";
import { connection } from "./model/connection.js";
import { inputOf, startHost } from "./model/host.js";
import { Queues } from "./model/queues.js";

const KINDS = ["good", "good", "good", "flaky", "early", "faulty", "doomed", "hopeless", "slow"];
const host = fc.constantFrom(0, 1);
const concurrency = fc.integer({ min: 2, max: 6 });
const message = fc.record({
  kind: fc.constantFrom(...KINDS),
  key: fc.constantFrom("a", "b", "c"),
  request: fc.boolean(),
});
const action = fc.oneof(
  { weight: 3, arbitrary: fc.tuple(fc.constant("send"), fc.array(message, { minLength: 1 })) },
  fc.tuple(fc.constantFrom("pause", "resume"), host),
  { weight: 2, arbitrary: fc.tuple(fc.constant("cut"), host) },
  fc.tuple(fc.constantFrom("edit", "restart"), host, concurrency),
);
const scenarios = fc.record({
  seed: fc.integer(),
  type: fc.constantFrom("quorum", "quorum", "classic"),
  features: fc.subarray(["orderBy", "idempotency", "rateLimit", "batch", "onFailure", "envelope"]),
  script: fc.array(fc.tuple(action, fc.constantFrom(0, 5, 30, 150, 400, 3000)), {
    maxLength: 30,
    size: "max",
  }),
});

const FEATURES = {
  orderBy: Symbol(A_FUNCTION),
  idempotency: true,
  rateLimit: { limit: 1, per: "3s", burst: 5 },
  batch: { size: 2, wait: 50 },
  onFailure: true,
  envelope: "celery",
};

async function play({ seed, type, features, script }) {
  await using folder = await tempFolder();
  using clock = virtualClock();
  const random = () => (seed = Math.imul(seed, 1664525) + 1013904223 >>> 0) / 2 ** 32;
  const [realRandom, faults, sent] = [Math.random, [], []];
  Math.random = random;
  using _random = { [Symbol.dispose]: () => Math.random = realRandom };

  const queues = new Queues();
  for (const name of ["f", "results", "replies", "hooked", "followed"]) queues.declare(name, type);
  const [hasHook, areTasks] = [features.includes("onFailure"), features.includes("envelope")];
  const numbersIn = (name) => queues.get(name)?.fresh.map((one) => inputOf(one).n) ?? [];
  const errorReplies = () => queues.get("replies").fresh.filter((reply) => inputOf(reply).error);
  const idOf = ({ properties }) => Number(new TextDecoder().decode(properties.correlationId));
  const isAnswered = (n) => queues.get("replies").fresh.some((reply) => idOf(reply) === n);
  const hasFailed = ({ n, request }) =>
    (!request || errorReplies().some((reply) => idOf(reply) === n)) &&
    ((request && !areTasks) || numbersIn("f.dead").includes(n)) &&
    (!hasHook || numbersIn("hooked").includes(n)) &&
    (!areTasks || numbersIn("followed").includes(n));
  const isDone = (input) =>
    hasFailed(input) ||
    (numbersIn("results").includes(input.n) && (!input.request || isAnswered(input.n)));
  const waiting = () => queues.contentsOf("f", "warren.held.f").map((one) => inputOf(one).n);
  const onAck = (acked) => {
    const input = inputOf(acked);
    if (!isDone(input) && !waiting().includes(input.n)) faults.push(`${input.n} was acked early`);
  };

  let [started, cuts] = [0, 0];
  const start = (concurrency) => {
    const running = new Set();
    const onRun = (inputs, ordered) => {
      for (const { n, key } of ordered ? inputs : []) {
        const skipped = sent.find((one) => one.key === key && one.n < n && !isDone(one));
        if (skipped) faults.push(`${n} ran before ${skipped.n} was done`);
        if (running.has(key)) faults.push(`${n} ran beside another of its key`);
        running.add(key);
      }
      return { [Symbol.dispose]: () => inputs.forEach(({ key }) => running.delete(key)) };
    };
    const config = {
      ...Object.fromEntries(features.map((name) => [name, FEATURES[name]])),
      ...{ concurrency, retry: { attempts: 3, delay: 100 } },
    };
    const connect = () => connection(queues, () => random() * 4, onAck);
    const store = locateStore(undefined, folder.path);
    return startHost({ name: `host${started++}`, config, connect, store, random, onRun });
  };
  const hosts = [start(4), start(2)];
  const stopping = new Set();
  const stop = (one) => {
    stopping.add(one);
    one.stop().then(() => stopping.delete(one));
  };
  const actions = {
    send(messages) {
      for (const { request, ...rest } of messages) {
        const input = { n: sent.length, request, ...rest };
        const [id, replyTo] = [utf8(`${input.n}`), request ? "replies" : undefined];
        const properties = { messageId: id, correlationId: id, replyTo, deliveryMode: 2 };
        sent.push(input);
        queues.publish("f", { properties, body: utf8(JSON.stringify(input)) });
      }
    },
    pause: (index) => hosts[index].intake.reasons.add("paused"),
    resume: (index) => hosts[index].intake.reasons.remove("paused"),
    edit: (index, concurrency) => hosts[index].edit(concurrency),
    restart(index, concurrency) {
      stop(hosts[index]);
      hosts[index] = start(concurrency);
    },
    async cut(index) {
      hosts[index].cut();
      // No host can save a message if connections keep ending before one copy has been confirmed.
      if (++cuts % 2 === 0) await clock.advance(3000);
    },
  };

  try {
    for (const [[name, ...args], wait] of script) {
      await actions[name](...args);
      await clock.advance(wait);
    }
    for (const index of [0, 1]) actions.resume(index);
    await clock.until(() => `messages ${waiting()}`, () => waiting().length === 0, 3_600_000);
  } finally {
    hosts.forEach(stop);
    await clock.until(() => "the hosts to stop", () => stopping.size === 0);
  }

  assert.deepEqual(queues.dropped.map(inputOf), [], "Dropped at the delivery limit");
  assert.deepEqual(faults, []);
  assert.deepEqual(sent.filter((input) => !isDone(input)), [], "Left no trace");
  if (cuts > 0) return;
  // A task that fails has a dead letter as well as its error reply.
  const failed = [...numbersIn("f.dead"), ...areTasks ? [] : errorReplies().map(idOf)];
  assert.equal(numbersIn("results").length + failed.length, sent.length, "Settled more than once");
  const requests = sent.filter(({ request }) => request);
  assert.equal(queues.get("replies").fresh.length, requests.length, "Answered more than once");
  if (areTasks) assert.equal(numbersIn("followed").length, failed.length, "Followed up twice");
  // A task whose follow-up is withdrawn starts again, though its hook has run.
  else if (hasHook) assert.equal(numbersIn("hooked").length, failed.length, "A hook ran twice");
}

const RUNS = Number(Deno.env.get("WARREN_TEST_MODEL_RUNS") ?? 60);

/** A script is not shrunk, since one that is stuck takes seconds each time. */
const check = () =>
  fc.assert(fc.asyncProperty(scenarios, play), { seed: 12, numRuns: RUNS, endOnFailure: true });

Deno.test("each message is settled once, never early, and in its key's order", check);

Deno.test("a failure's hook and report each happen once, though workers are lost midway", async () => {
  const messages = ["doomed", "hopeless", "flaky"].flatMap((kind) =>
    [true, true, true, true, false].map((request) => ({ kind, key: "a", request }))
  );
  for (const features of [["onFailure"], ["onFailure", "orderBy"], ["onFailure", "envelope"]]) {
    await play({ seed: 1, type: "quorum", features, script: [[["send", messages], 0]] });
  }
});

Deno.test("the model catches a host that requeues without heeding delivery counts", async () => {
  const { consume } = Consumer.prototype;
  using _restore = { [Symbol.dispose]: () => Consumer.prototype.consume = consume };
  Consumer.prototype.consume = function (queue, prefetch, handle) {
    return consume.call(this, queue, prefetch, (delivery) => {
      const { properties } = delivery.message;
      const fields = splitTable(properties.headers);
      properties.headers = joinTable(fields.filter(({ name }) => name !== "x-delivery-count"));
      handle(delivery);
    });
  };
  await assert.rejects(check(), ({ cause }) => /Dropped at the delivery limit/.test(cause));
});
