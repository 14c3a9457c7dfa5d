import assert from "node:assert/strict";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";

/** A service that functions call. It refuses everything while it is down, and "poison" always. */
function downstream() {
  const service = { isDown: true, calls: [] };
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const call = { ...await request.json(), at: performance.now() };
    call.ok = !service.isDown && !call.poison;
    service.calls.push(call);
    return new Response(null, { status: call.ok ? 204 : 503 });
  });
  return Object.assign(service, {
    failed: () => service.calls.filter(({ ok }) => !ok),
    served: () => service.calls.filter(({ ok }) => ok),
    /** A function that passes each input on to this service. */
    caller: (config) => `
      import { setTimeout } from "node:timers/promises";
      import { PermanentError } from "warren";
      export const config = ${config};
      export default async (input, { attempt, signal }) => {
        if (input.refuse) throw new PermanentError("No");
        const body = JSON.stringify({ ...input, attempt });
        const { ok } = await fetch("http://127.0.0.1:${server.addr.port}", { method: "POST", body });
        if (!ok) throw new Error("The service is down");
        if (input.takes) await setTimeout(input.takes, null, { signal });
      };`,
    [Symbol.asyncDispose]: () => server.shutdown(),
  });
}

const stateOf = async (host) =>
  (await (await fetch(`${await host.admin()}/readyz`)).json()).functions.job;

const range = (count) => [...Array(count).keys()];

Deno.test("an outage ten times the retry window leaves no dead letter, and drains", async () => {
  const [EVENTS, WAIT, RETRY_WINDOW] = [10_000, 250, 300];
  await using service = downstream();
  const config = `{ breaker: { wait: ${WAIT} }, retry: { attempts: 3, delay: 80, factor: 2 } }`;
  await using fixture = await scene({ "functions/job.js": service.caller(config) });
  const { peer } = fixture;
  const hosts = [fixture.host, await fixture.startHost()];
  await Promise.all(range(EVENTS).map((n) => peer.send("job", { n })));
  for (const host of hosts) await host.logged({ event: "tripped", failures: 10 });
  for (const host of hosts) await until("the state", async () => await stateOf(host) === "tripped");

  // By their second probes, both hosts have finished the calls that were under way.
  const quiet = () => performance.now() - service.calls.at(-1).at > WAIT / 4;
  await until("a pause in the calls", quiet);
  const [before, since] = [service.calls.length, performance.now()];
  await until(
    "the outage to have lasted",
    () => performance.now() - since > 10 * RETRY_WINDOW && service.calls.length > before + 8,
  );
  const probes = service.calls.slice(before);
  const most = hosts.length * (1 + (performance.now() - since) / WAIT);
  assert.ok(probes.length <= most, `${probes.length} calls, where ${most} were due at most`);
  assert.equal(new Set(probes.map(({ n }) => n)).size, probes.length);
  assert.ok(await peer.depth("job") > EVENTS - 100);

  service.isDown = false;
  await until("every event", () => service.served().length >= EVENTS);
  assert.equal(new Set(service.served().map(({ n }) => n)).size, EVENTS);
  assert.equal(await peer.depth("job.dead"), 0);
  const retried = service.served().filter(({ attempt }) => attempt > 1);
  assert.ok(retried.length <= 9 * hosts.length, `${retried.length} spent an attempt`);
  assert.equal(hosts.flatMap((host) => host.find({ event: "untripped" })).length, 2);
});

Deno.test("a poison message among good ones, and refusals, do not trip the breaker", async () => {
  await using service = downstream();
  service.isDown = false;
  const config = `{ breaker: true, concurrency: 1, retry: { delay: 1, factor: 1 } }`;
  await using fixture = await scene({ "functions/job.js": service.caller(config) });
  const { host, peer } = fixture;
  for (const n of range(12)) await peer.send("job", { n, refuse: true });
  for (const _ of range(12)) await peer.send("job", "{", { contentType: "application/json" });
  await peer.send("job", { poison: true });
  for (const n of range(20)) await peer.send("job", { n });
  await host.logged({ event: "dead_letter" }, 25);
  await until("the good ones", () => service.served().length === 20);
  assert.deepEqual(service.failed().map(({ attempt }) => attempt), [1, 2, 3, 4, 5]);
  assert.deepEqual(host.find({ event: "tripped" }), []);
});

for (const type of ["classic", "quorum"]) {
  Deno.test(`a tripped ${type} queue keeps its order, and tries each key in turn`, async () => {
    await using service = downstream();
    const config = `{ queue: { type: "${type}" }, orderBy: ({ key }) => key,
      breaker: { after: 2, wait: 30 }, retry: { attempts: 3, delay: 1 } }`;
    await using fixture = await scene({ "functions/job.js": service.caller(config) });
    const { host, peer } = fixture;
    await peer.send("job", { key: 0, poison: true });
    for (const n of range(60)) await peer.send("job", { key: n % 3, n });
    await until(
      "probes of every key",
      () => range(3).every((key) => service.failed().filter((call) => call.key === key).length > 5),
    );
    assert.equal(await peer.depth("job.dead"), 0);

    // The first message still fails, so only another key's probe can end this.
    service.isDown = false;
    await until("every event", () => service.served().length === 60);
    for (const key of range(3)) {
      const order = service.served().filter((call) => call.key === key).map(({ n }) => n);
      assert.deepEqual(order, range(60).filter((n) => n % 3 === key));
    }
    await host.logged({ event: "dead_letter", attempt: 3 });
    assert.equal(await peer.depth("job.dead"), 1);
  });
}

Deno.test("a tripped function answers a probe's caller, stops cleanly and follows edits", async () => {
  await using service = downstream();
  const files = { "functions/job.js": service.caller(`{ breaker: { after: 1, wait: 50 } }`) };
  await using fixture = await scene(files);
  const { host, peer, project } = fixture;
  assert.equal((await peer.call("job", { n: 1 })).error, "failed");
  await host.logged({ event: "tripped" });
  assert.equal((await peer.call("job", { n: 2 })).error, "failed");
  assert.equal(service.calls.length, 2);

  await project.write("functions/job.js", service.caller(`{ breaker: { after: 1, wait: "10m" } }`));
  await host.logged({ event: "reloaded" });
  for (const n of range(5)) await peer.send("job", { n });
  await host.logged({ event: "probe_failed" });
  assert.equal((await host.stop()).code, 0);

  const next = await fixture.startHost();
  await next.logged({ event: "tripped" });
  service.isDown = false;
  await project.write("functions/job.js", service.caller("{}"));
  await until("every event", () => service.served().length === 5);
  assert.deepEqual(service.served().map(({ attempt }) => attempt), [1, 1, 1, 1, 1]);
  assert.equal(await stateOf(next), "serving");
});

for (const [what, more] of [["an event", ""], ["an ordered event", "orderBy: () => 1"]]) {
  Deno.test(`retry.for keeps trying ${what} for that long, past five attempts`, async () => {
    await using service = downstream();
    const config = `{ retry: { for: "1500ms", delay: 10, factor: 1 }, ${more} }`;
    await using fixture = await scene({ "functions/job.js": service.caller(config) });
    await fixture.peer.send("job", {});
    const { headers } = await fixture.peer.take("job.dead");
    const { calls } = service;
    assert.deepEqual(calls.map(({ attempt }) => attempt - 1), range(headers["warren-attempts"]));
    assert.ok(calls.length > 5);
    assert.ok(
      Date.parse(headers["warren-failed-at"]) - performance.timeOrigin - calls[0].at > 1490,
    );
    // So that a replay has the whole time again.
    assert.equal(headers["warren-failing-since"], undefined);
  });
}

Deno.test("steady requests with deadlines do not keep a breaker tripped", async () => {
  await using service = downstream();
  await using fixture = await scene({
    "functions/job.js": service.caller(`{ timeout: "1s", breaker: { after: 1, wait: 300 } }`),
  });
  const { host, peer } = fixture;
  await peer.call("job", {});
  const timer = setInterval(() => {
    const headers = { "warren-deadline": Date.now() + 1000 };
    peer.send("job", { takes: 200 }, { replyTo: peer.replyQueue, headers }).catch(() => {});
  }, 20);
  try {
    // From here on, the oldest request in the queue would always be about to expire.
    await until("a request to expire", () => peer.replies.some(({ error }) => error === "expired"));
    service.isDown = false;
    await host.logged({ event: "untripped" });
    await until("answers", () => peer.replies.filter(({ error }) => !error).length > 10);
  } finally {
    clearInterval(timer);
  }
});

Deno.test("calls from before an edit cannot trip a breaker that the edit removed", async () => {
  const job = (config) => `
    export const config = ${config};
    export default async (fails, { call }) => {
      if (fails) throw new Error((await call("gate", "")).toString());
    };`;
  await using fixture = await scene({
    "functions/job.js": job(`{ breaker: { after: 1 }, concurrency: 4, retry: false }`),
  });
  const { host, peer, project } = fixture;
  const waiting = await peer.collect("gate");
  await peer.send("job", true);
  const [{ properties: { replyTo, correlationId } }] = await until(
    "the call",
    () => waiting.length > 0 && waiting,
  );
  await project.write("functions/job.js", job(`{ concurrency: 8 }`));
  await host.logged({ event: "reloaded" });
  await peer.send(replyTo, "The service is down", { correlationId });
  await until("the failure", () => host.find({ code: "failed" }).length > 0);
  assert.equal((await peer.call("job", false)).error, undefined);
  assert.equal(await stateOf(host), "serving");
});

Deno.test("an edit that shortens wait brings the next try forward", async () => {
  await using service = downstream();
  const job = (wait) => service.caller(`{ breaker: { after: 1, wait: "${wait}" } }`);
  await using fixture = await scene({ "functions/job.js": job("10m") });
  await fixture.peer.send("job", {});
  await fixture.host.logged({ event: "probe_failed" });
  service.isDown = false;
  await fixture.project.write("functions/job.js", job("50ms"));
  await fixture.host.logged({ event: "untripped" });
});

Deno.test("a tripped function keeps an ordered message whose RetryError asks too long", async () => {
  await using fixture = await scene({
    "functions/job.js": `
      import { RetryError } from "warren";
      export const config = { orderBy: (key) => key, breaker: { after: 1, wait: 20 } };
      export default () => { throw new RetryError("Maintenance", { after: "1h" }) };`,
  });
  const { host, peer } = fixture;
  for (const key of range(3)) await peer.send("job", key);
  await until("three tries", () => host.find({ code: "failed" }).length >= 3);
  assert.deepEqual(host.find({ event: "dead_letter" }), []);
});

Deno.test("a request that has run as a probe is not told that it never ran", async () => {
  await using service = downstream();
  const config = `{ breaker: { after: 1, wait: 20 }, retry: { attempts: 3 },
    rateLimit: { limit: 1, per: "1h" } }`;
  await using fixture = await scene({ "functions/job.js": service.caller(config) });
  const headers = { "warren-deadline": Date.now() + 600_000 };
  const reply = await fixture.peer.call("job", {}, { headers });
  assert.equal(service.calls.length, 1);
  assert.equal(reply.error, "expired");
  assert.equal(reply.headers["warren-retry-after"], undefined);
});
