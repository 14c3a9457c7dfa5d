import assert from "node:assert/strict";
import { connect } from "warren/client";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { times } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { sharedStore } from "../../support/stores.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const POSTS = `async ({ id, to }, ctx) => {
  ctx.publish(to, id);
  return await report(id, ctx);
}`;

/** Two hosts that share a store. */
const twoHostScene = shared(async (use) => {
  const seen = use(witness());
  const fixture = use(
    await scene({
      "functions/once.js": seen.source("{ idempotency: true, retry: { delay: 1 } }"),
      "functions/keyed.js": seen.source("{ idempotency: { key: (input) => input.order.id } }"),
      "functions/brief.js": seen.source("{ idempotency: { ttl: 300 } }"),
      "functions/number.js": seen.source("{ idempotency: true }", "() => 42"),
      "functions/throw.js": seen.source("{ idempotency: true }"),
      "functions/crash.js": seen.source("{ idempotency: true }"),
      "functions/posts.js": seen.source("{ idempotency: true }", POSTS),
      // A host has one of these at a time, so a duplicate must go to the other host.
      "functions/single.js": seen.source("{ idempotency: true, concurrency: 1 }"),
      "functions/outbox.js": seen.source("{ idempotency: true }", POSTS),
    }, { start: false }),
  );
  const store = await sharedStore(use);
  const hosts = await times(2, () => fixture.startHost(store));
  const { peer } = fixture;
  const call = (queue, id, more) => peer.call(queue, { id, ...more }, { messageId: id });
  const delivered = (queue) =>
    until(`${queue} to empty`, async () => await peer.depth(queue) === 0);
  return { ...fixture, seen, hosts, call, delivered };
});

concurrentTests({
  "a completed key does not run again, and a request gets the stored reply": async () => {
    const { call, seen } = await twoHostScene();
    const first = await call("once", "done");
    for (const again of await times(4, () => call("once", "done"))) {
      assert.deepEqual([again.text, again.properties.contentType], [
        first.text,
        "application/json",
      ]);
    }
    assert.equal(seen.of("done").length, 1);
  },
  "an event's result keeps its type for a request that repeats it": async () => {
    const { peer, vhost } = await twoHostScene();
    await using client = await connect(vhost.url);
    await client.send("number", "text", { messageId: "n" });
    await until("the event to be taken", async () => await peer.depth("number") === 0);
    assert.equal(await client.call("number", "text", { messageId: "n" }), 42);
  },
  "duplicates wait for the first run, on its host and on the other": async () => {
    const { call, seen } = await twoHostScene();
    const release = seen.hold("slow");
    const replies = times(6, () => call("once", "slow"));
    await seen.saw("slow");
    // These are behind the duplicates, and reach both hosts.
    await times(4, (n) => call("once", `behind ${n}`));
    release();
    assert.equal(new Set((await replies).map(({ text }) => text)).size, 1);
    assert.equal(seen.of("slow").length, 1);
  },
  "a failed attempt frees the key, and so does a crash": async () => {
    const { call, seen } = await twoHostScene();
    for (const [verdict, code] of [["throw", "failed"], ["crash", "crashed"]]) {
      seen.hold(verdict)(verdict);
      assert.equal((await call(verdict, verdict)).error, code);
      assert.equal((await call(verdict, verdict)).error, undefined);
    }
  },
  "what a run published goes out once": async () => {
    const { call, peer } = await twoHostScene();
    const out = await peer.collect("out");
    await times(4, () => call("posts", "post", { to: "out" }));
    await call("posts", "last", { to: "out" });
    await until("the last", () => out.at(-1)?.text === "last");
    assert.deepEqual(out.map(({ text }) => text), ["post", "last"]);
  },
  "another body under the same key is bad_input, and so is no key": async () => {
    const { call, peer, seen } = await twoHostScene();
    await call("once", "body");
    const other = await call("once", "body", { more: 1 });
    assert.deepEqual([other.error, seen.of("body").length], ["bad_input", 1]);
    assert.match(other.json.error.message, /different body/);
    assert.match((await peer.call("once", { id: "none" })).json.error.message, /messageId/);
    await peer.send("once", { id: "none" });
    assert.equal((await peer.take("once.dead")).error, "bad_input");
    assert.deepEqual(seen.of("none"), []);
  },
  "a key function takes the place of messageId": async () => {
    const { peer, seen } = await twoHostScene();
    const ask = (order) =>
      peer.call("keyed", { id: "keyed", order }, { messageId: crypto.randomUUID() });
    for (const id of [7, "é".repeat(300)]) {
      assert.equal((await ask({ id })).text, (await ask({ id })).text);
    }
    for (const order of [{}, { id: "" }, { id: {} }, { id: 0.5 }, undefined]) {
      assert.equal((await ask(order)).error, "bad_input");
    }
    assert.equal(seen.of("keyed").length, 2);
  },
});

Deno.test("a retry takes the key again", async () => {
  const { call, seen } = await twoHostScene();
  seen.hold("retried")("throw");
  assert.equal((await call("once", "retried")).text, (await call("once", "retried")).text);
  assert.deepEqual(seen.of("retried").map(({ attempt }) => attempt), [1, 2]);
});

Deno.test("a key runs again after its ttl, and not before", async () => {
  const { call, seen } = await twoHostScene();
  const first = await call("brief", "ttl");
  await until("a new run", async () => (await call("brief", "ttl")).text !== first.text);
  const [one, two] = seen.of("ttl");
  assert.ok(two.at - one.at >= 299);
});

Deno.test("a dead host's keys are freed, and what it had recorded is sent", async () => {
  await using fixture = await twoHostScene.take();
  const { call, delivered, hosts, peer, seen } = fixture;
  seen.hold("orphan");
  const orphans = times(2, () => call("single", "orphan"));
  const { host: pid } = await seen.saw("orphan");
  await delivered("single");
  const doomed = hosts.find((host) => host.pid === pid);

  // A full queue keeps a host between recording a result and sending it.
  await peer.channel.assertQueue("full", { maxLength: 2, overflow: "reject-publish" });
  await times(2, () => peer.send("full", "filler"));
  const posted = times(2, (n) => call("outbox", `unsent ${n}`, { to: "full" }));
  await doomed.logged({ message: /Waiting for room/ });
  await doomed.kill();

  const out = [];
  await peer.channel.consume("full", ({ content }) => out.push(`${content}`), { noAck: true });
  await posted;
  await until("both", () => new Set(out).size === 3);
  assert.equal(seen.of(/^unsent/).length, 2);
  const [one, two] = await orphans;
  assert.deepEqual([one.error, one.text], [undefined, two.text]);
  assert.deepEqual(seen.of("orphan").map(({ attempt, host }) => [attempt, host === pid]), [[
    1,
    true,
  ], [1, false]]);
});

Deno.test("a key is known after http is added or removed, and a computed one is not stored", async () => {
  await using seen = witness();
  const plain = seen.source("{ idempotency: true }");
  await using fixture = await scene({
    "functions/once.js": plain,
    "functions/keyed.js": `export const config = { idempotency: { key: ({ card }) => card } };
      export default () => 1;`,
  });
  const { host, peer, project } = fixture;
  const call = (id) => peer.call("once", { id }, { messageId: id });
  await call("before");
  const finish = seen.hold("during");
  const running = call("during");
  await seen.saw("during");
  project.write("functions/once.js", seen.source(`{ idempotency: true, http: "POST /once" }`));
  await host.logged({ event: "reloaded" });
  // This duplicate is ahead of the next two in the queue, so it is in the host when they are answered.
  const duplicate = call("during");
  await Promise.all([call("before"), call("between")]);
  finish();
  assert.equal((await duplicate).text, (await running).text);
  project.write("functions/once.js", plain);
  await host.logged({ event: "reloaded" }, 2);
  await Promise.all([call("before"), call("between")]);
  assert.deepEqual(["before", "during", "between"].map((id) => seen.of(id).length), [1, 1, 1]);

  assert.equal((await peer.call("keyed", { card: "4111-secret" })).text, "1");
  await host.stop();
  const stored = Deno.readTextFileSync(project.path(".warren/store.sqlite"));
  assert.deepEqual([stored.includes(":=before"), stored.includes("4111-secret")], [true, false]);
});
