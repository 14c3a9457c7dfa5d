import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

// Each item says what is to become of it, or of its whole batch.
const HANDLER = `async (inputs, ctx) => {
  const { name, items } = ctx;
  await report(name, {}, { ids: inputs.map(({ id }) => id) });
  const any = (how) => inputs.some((input) => input.how === how);
  if (any("throw")) throw new Error("The whole batch");
  if (any("crash")) Deno.exit(1);
  if (any("short")) return [];
  if (any("deadline")) return [ctx.deadline];
  if (any("http")) return [ctx.http];
  return inputs.map(({ id, how }, index) => {
    const { attempt, message, publish } = items[index];
    if (name === "posts") publish("out", id);
    if (how === "error" && attempt === 1) return new Error("This item");
    if (how === "slow") return new Promise((resolve) => setTimeout(resolve, 50, { id }));
    if (how === "reject") return Promise.reject(new Error("This item"));
    if (how === "denied") return Deno.writeTextFile("denied.txt", "");
    if (how === "after") return Promise.reject({ name: "RetryError", message: "Busy", after: "x".repeat(9000) });
    return { id, attempt, messageId: message.messageId };
  });
}`;

const batchScene = shared(async (use) => {
  const seen = use(witness());
  const full = `batch: { size: 3, wait: "5m" }`;
  const configs = {
    ...Object.fromEntries(
      ["sized", "posts", "mixed", "broken", "part", "hurried"].map((name) => [name, full]),
    ),
    timed: "batch: { size: 100, wait: 300 }",
    lone: "batch: { size: 2, wait: 1 }",
    retried: "batch: { size: 3, wait: 300 }, retry: { delay: 1 }",
    all: `batch: { size: 3, wait: 20 }, idempotency: true, orderBy: ({ id }) => id[0],
      rateLimit: { limit: 200, per: "1s", burst: 2 }`,
  };
  const fixture = use(
    await scene(Object.fromEntries(
      Object.entries(configs).map((
        [name, config],
      ) => [`functions/${name}.js`, seen.source(`{ ${config} }`, HANDLER)]),
    )),
  );
  const { peer } = fixture;
  const calls = (queue, ...hows) =>
    times(hows.length, (id) => peer.call(queue, { id, how: hows[id] }, { messageId: `m${id}` }));
  const batches = (name) => seen.of(name).map(({ ids }) => ids);
  const errors = (replies) => replies.map(({ error }) => error ?? "ok");
  return { ...fixture, seen, calls, batches, errors };
});

concurrentTests({
  "a full batch runs at once, and each item has its own metadata and reply": async () => {
    const { batches, calls } = await batchScene();
    const replies = await calls("sized", ...Array(6));
    assert.deepEqual(
      replies.map(({ json }) => json),
      [0, 1, 2, 3, 4, 5].map((id) => ({ id, attempt: 1, messageId: `m${id}` })),
    );
    assert.deepEqual(batches("sized").sort(), [[0, 1, 2], [3, 4, 5]]);
  },
  "a part batch runs after its wait": async () => {
    const { calls, errors, seen } = await batchScene();
    const sent = Date.now();
    assert.deepEqual(errors(await calls("timed", "", "")), ["ok", "ok"]);
    assert.ok(seen.of("timed")[0].at - sent >= 299);
  },
  "a batch does not wait out a caller's deadline, and inherits that": async () => {
    const { peer } = await batchScene();
    const headers = { "warren-deadline": Date.now() + 20_000 };
    const { json } = await peer.call("hurried", { how: "deadline" }, { headers });
    assert.equal(json, headers["warren-deadline"]);
  },
  "a batch's ctx.http is no one item's": async () => {
    const { peer } = await batchScene();
    const { json } = await peer.call("lone", { how: "http" });
    assert.match(json.error.message, /use ctx.items\[index\].http/);
  },
  "an item's error gets the advice on permissions": async () => {
    const { host, peer } = await batchScene();
    const { json } = await peer.call("lone", { how: "denied" });
    const { cause } = await host.logged({ id: json.error.id });
    assert.match(cause, /"lone" has no write access to .*denied\.txt.*deno\.json/);
  },
  "an item's RetryError with a long, unusable `after` does not end the worker": async () => {
    const { host, peer } = await batchScene();
    const { error, json } = await peer.call("lone", { how: "after" });
    assert.equal(error, "failed");
    await host.logged({ id: json.error.id, cause: /"after" was ignored/ });
  },
  "an Error fails its item, which alone publishes nothing": async () => {
    const { calls, errors, peer } = await batchScene();
    const out = await peer.collect("out");
    assert.deepEqual(errors(await calls("posts", "", "error", "")), ["ok", "failed", "ok"]);
    await peer.send("out", "end");
    await until("the end", () => out.at(-1)?.text === "end");
    assert.deepEqual(out.map(({ text }) => text).sort(), ["0", "2", "end"]);
  },
  "only the item that failed is retried": async () => {
    const { batches, calls } = await batchScene();
    const replies = await calls("retried", "", "error", "");
    assert.deepEqual(replies.map(({ json }) => json.attempt), [1, 2, 1]);
    assert.deepEqual(batches("retried").flat().sort(), [0, 1, 1, 2]);
  },
  "a bad input, or a promise that rejects, fails its item alone": async () => {
    const { batches, calls, errors, peer } = await batchScene();
    const bad = peer.call("mixed", "{", { contentType: "application/json" });
    const replies = [...await calls("mixed", "slow", "reject"), await bad];
    assert.deepEqual(errors(replies), ["ok", "failed", "bad_input"]);
    assert.deepEqual(batches("mixed"), [[0, 1]]);
  },
  "after a throw or a crash of the whole call, only the cause is charged": async () => {
    const { calls, errors } = await batchScene();
    for (const [how, code] of [["throw", "failed"], ["crash", "crashed"]]) {
      const replies = await calls("broken", "", how, "");
      assert.deepEqual(errors(replies), ["ok", code, "ok"]);
      assert.deepEqual([replies[0].json.attempt, replies[2].json.attempt], [1, 1]);
    }
    const replies = await calls("broken", "", "short", "");
    assert.deepEqual(errors(replies), Array(3).fill("bad_output"));
    assert.match(replies[0].json.error.message, /array of 3 results.*got 0/);
  },
  "a batch keeps to idempotency, order and a rate limit together": async () => {
    const { batches, peer } = await batchScene();
    const ids = [0, 1, 2, 3].flatMap((n) => ["a", "b", "c"].map((key) => key + n));
    const replies = await Promise.all(
      [...ids, ...ids].map((id) => peer.call("all", { id }, { messageId: id })),
    );
    assert.deepEqual(replies.map(({ json }) => json.id), [...ids, ...ids]);
    for (const batch of batches("all")) {
      assert.equal(new Set(batch.map(([key]) => key)).size, batch.length);
    }
    const byKey = batches("all").flat().sort((a, b) => a[0].localeCompare(b[0]));
    assert.deepEqual(byKey, ids.toSorted());
  },
});

Deno.test("at shutdown a part batch does not wait, and nothing is lost", async () => {
  await using fixture = await batchScene.take();
  const { batches, host, peer } = fixture;
  await times(2, (id) => peer.send("part", { id }));
  await until("the host to hold them", async () => await peer.depth("part") === 0);
  assert.equal((await host.stop()).code, 0);
  assert.equal(batches("part").flat().length + await peer.depth("part"), 2);
});

Deno.test("one item's callers do not make a cycle of the whole batch's call", async () => {
  await using fixture = await scene({
    "functions/inner.js": source(`() => "inner"`),
    "functions/pair.js": source(
      `async (inputs, { call }) => Array(inputs.length).fill(await call("inner").catch(String))`,
      { batch: { size: 2, wait: "5m" } },
    ),
  });
  const chains = [{ "warren-callers": ["inner"] }, {}];
  const replies = await Promise.all(
    chains.map((headers) => fixture.peer.call("pair", "", { headers })),
  );
  assert.deepEqual(replies.map(({ text }) => text), ["inner", "inner"]);
});
