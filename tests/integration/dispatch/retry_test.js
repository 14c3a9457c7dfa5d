import assert from "node:assert/strict";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

// The body says how to fail, and up to which attempt.
const flaky = (config) => `
  import { PermanentError, RetryError } from "warren";
  export const config = ${JSON.stringify(config)};
  export default async ({ how, upTo = Infinity, after }, { log, attempt, message }) => {
    log.info("ran", { at: Date.now(), route: message.exchange + " " + message.routingKey });
    if (attempt > upTo) return attempt;
    if (how === "permanent") throw new PermanentError("Never", { code: "nope" });
    if (how === "subclass") throw new (class extends PermanentError { name = "Gone" })("Gone");
    if (how === "later") throw new RetryError("Not yet", { after });
    if (how === "crash") Deno.exit(1);
    if (how === "hang") await new Promise(() => {});
    throw new Error("Broken");
  };`;

const FILES = {
  "functions/quick.js": flaky({ retry: { attempts: 3, delay: 100, factor: 3 } }),
  "functions/hasty.js": flaky({ timeout: 300, retry: { attempts: 2, delay: 1 } }),
  "functions/plain.js": flaky({}),
  "functions/never.js": flaky({ retry: false }),
  "functions/single.js": flaky({ concurrency: 1, retry: { delay: 1 } }),
  "functions/left.js": flaky({ routingKey: "a.b", retry: { delay: 1 } }),
  "functions/right.js": `export const config = { routingKey: "a.b" };
    export default (_, { log }) => log.info("heard");`,
};

const flakyScene = shared(async (use) => {
  const fixture = use(await scene(FILES, { start: false }));
  // No more than docs/deploying.md says that a host needs.
  const own = String.raw`^(warren(\..*)?|(quick|hasty|plain|never|single|left|right)(\.dead)?)$`;
  const write = String.raw`^(amq\.default|warren\..*|left|right)$`;
  const { url } = await fixture.vhost.addUser({ configure: own, read: own, write });
  const host = await fixture.startHost({ url });
  const { peer } = fixture;
  const runs = (messageId) => host.find({ message: "ran", messageId });
  const send = (target, messageId, body, more) => peer.send(target, body, { messageId, ...more });
  return { ...fixture, host, runs, send };
});

Deno.test("an event is retried with backoff, and then becomes a dead letter", async () => {
  const { host, peer, runs, send } = await flakyScene();
  await send("quick", "e1", {}, { headers: { mine: "kept" } });
  const { headers, text, properties } = await peer.take("quick.dead");
  await host.logged({ message: "ran", messageId: "e1" }, 3);
  const [first, second, third, ...others] = runs("e1");
  assert.deepEqual([first.attempt, second.attempt, third.attempt, others], [1, 2, 3, []]);
  assert.ok(second.at - first.at >= 100 && third.at - second.at >= 300);
  assert.deepEqual([text, headers.mine, properties.deliveryMode], ["{}", "kept", 2]);
  assert.deepEqual([headers["warren-error"], headers["warren-attempts"]], ["failed", 3]);
  assert.match(headers["warren-error-message"], /Broken/);
  assert.equal(headers["warren-function"], "quick");
  assert.ok(Date.parse(headers["warren-failed-at"]) >= third.at);

  // Moved back by hand, it starts afresh.
  await send("quick", "e2", {}, { headers });
  await peer.take("quick.dead");
  await host.logged({ message: "ran", messageId: "e2" }, 3);
  assert.deepEqual(runs("e2").map(({ attempt }) => attempt), [1, 2, 3]);
});

Deno.test("junk in the attempt header counts as the first attempt", async () => {
  const { host, send } = await flakyScene();
  for (const [index, junk] of ["4", -1, 2.5, true, [4], 0].entries()) {
    const headers = { "warren-queue": "quick", "warren-next-attempt": junk };
    await send("quick", `junk${index}`, { upTo: 0 }, { headers });
    assert.equal((await host.logged({ message: "ran", messageId: `junk${index}` })).attempt, 1);
  }
});

Deno.test("PermanentError, bad input and retry: false end at the first attempt", async () => {
  const { peer } = await flakyScene();
  const cases = [
    ["quick", { how: "permanent" }, "nope"],
    ["quick", { how: "subclass" }, "failed"],
    ["quick", "{", "bad_input"],
    ["never", {}, "failed"],
  ];
  for (const [queue, body, code] of cases) {
    await peer.send(queue, body, { contentType: "application/json" });
    const { error, headers } = await peer.take(`${queue}.dead`);
    assert.deepEqual([error, headers["warren-attempts"]], [code, 1]);
  }
});

Deno.test("a timeout and a crash are retried", async () => {
  const { peer, send } = await flakyScene();
  for (const [how, code] of [["hang", "timeout"], ["crash", "crashed"]]) {
    await send("hasty", how, { how });
    const { error, headers } = await peer.take("hasty.dead");
    assert.deepEqual([error, headers["warren-attempts"]], [code, 2]);
  }
});

Deno.test("RetryError chooses the wait, for events and requests", async () => {
  const { host, peer, runs, send } = await flakyScene();
  const body = { how: "later", after: "700ms", upTo: 1 };
  await send("quick", "l1", body);
  assert.equal((await peer.call("quick", body, { messageId: "l2" })).json, 2);
  for (const messageId of ["l1", "l2"]) {
    const second = await host.logged({ message: "ran", messageId }, 2);
    assert.ok(second.at - runs(messageId)[0].at >= 700);
  }
});

Deno.test("a request is retried only if retry is set, and gets one reply", async () => {
  const { host, peer } = await flakyScene();
  const before = peer.replies.length;
  const cases = [
    ["plain", {}, "failed", 1],
    ["plain", { how: "later", after: 1 }, "failed", 1],
    ["quick", { how: "permanent" }, "nope", 1],
    ["quick", {}, "failed", 3],
  ];
  for (const [index, [queue, body, code, attempts]] of cases.entries()) {
    assert.equal((await peer.call(queue, body, { messageId: `r${index}` })).error, code);
    await host.logged({ event: "error_reply", messageId: `r${index}`, attempt: attempts });
  }
  assert.equal(peer.replies.length - before, cases.length);
  assert.equal(await peer.depth("plain.dead") + await peer.depth("quick.dead"), 0);
});

Deno.test("a retry reaches one function, and shows the first exchange and key", async () => {
  const { host, runs, send } = await flakyScene();
  await send(["warren", "a.b"], "both", { upTo: 2 });
  await host.logged({ message: "ran", messageId: "both" }, 3);
  await send(["warren", "a.b"], "fence", { upTo: 0 });
  await host.logged({ message: "heard", messageId: "fence" });
  assert.deepEqual(runs("both").map(({ route }) => route), Array(3).fill("warren a.b"));
  assert.equal(host.find({ message: "heard", messageId: "both" }).length, 1);
});

Deno.test("a deleted dead-letter queue is declared again without another run", async () => {
  const { host, peer, runs, send } = await flakyScene();
  await peer.channel.deleteQueue("never.dead");
  await send("never", "orphan", {});
  await host.logged({ event: "dead_letter", messageId: "orphan" });
  assert.equal((await peer.take("never.dead")).properties.messageId, "orphan");
  assert.equal(runs("orphan").length, 1);
});

Deno.test("a waiting retry holds no slot", async () => {
  const { host, peer, runs, send } = await flakyScene();
  await send("single", "patient", { how: "later", after: "1h" });
  assert.equal((await peer.call("single", { upTo: 0 })).json, 1);
  await host.logged({ message: "ran", messageId: "patient" });
  assert.equal(runs("patient").length, 1);
});

Deno.test("a retry outlives its host", async () => {
  await using fixture = await flakyScene.take();
  const { host, peer, send, startHost } = fixture;
  await send("single", "heir", { how: "later", after: "3s", upTo: 1 });
  // With one slot, this is answered only after the first has been acked.
  await peer.call("single", { upTo: 0 });
  await host.kill();
  const next = await startHost();
  const second = { message: "ran", messageId: "heir", attempt: 2 };
  await until("attempt 2", () => [...host.find(second), ...next.find(second)].length);
  assert.deepEqual(next.find({ message: "ran", messageId: "heir", attempt: 1 }), []);
});
