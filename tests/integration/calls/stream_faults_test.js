import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "warren/client";
import { checkoutImports } from "../../support/checkout_imports.js";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { drain, generatorFile, untilAborted } from "../../support/streams.js";
import { until } from "../../support/wait.js";
import { witness } from "../../support/witness.js";

const DELIVER = 0x003c_003c;
const RETRY = { retry: { attempts: 3, delay: 1 } };

async function faultScene(config, options) {
  await using cleanup = new AsyncDisposableStack();
  const seen = cleanup.use(witness());
  const fixture = cleanup.use(
    await scene({
      ...checkoutImports(),
      "functions/gen.js": generatorFile(seen, { ...RETRY, ...config }),
      "functions/outer.js": generatorFile(seen, { http: "POST /outer" }),
    }, options),
  );
  const client = cleanup.use(await connect(fixture.vhost.url));
  /** A stream that has given its first value, and whose function waits at the report of `id`. */
  const begin = async (id, target = "gen", after = "yield 2") => {
    const go = seen.hold(id);
    const values = client.stream(target, `yield 1; await report("${id}", ctx); ${after}`);
    assert.equal((await values.next()).value, 1);
    await seen.saw(id);
    return { values, go };
  };
  const owned = cleanup.move();
  return { ...fixture, seen, client, begin, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}

concurrentTests({
  "stream: a broker that reads nothing as it begins, as in an alarm, only delays it": async () => {
    const files = { "functions/gen.js": "export default async function* () { yield 1; yield 2; }" };
    await using fixture = await scene(files, { start: false });
    let begun = false;
    await using network = await proxy(fixture.vhost, {
      intercept: () => ({ payload }) => {
        if (begun) return;
        begun = payload.readUInt32BE(0) === DELIVER && payload.includes("warren.reply.");
        if (begun) network.freeze("toBroker");
      },
    });
    const url = `${network.url}?heartbeat=60`;
    await using _host = await fixture.startHost({ url });
    await using client = await connect(url);
    const read = drain(client.stream("gen"));
    await until("the stream's first message", () => begun);
    // This outlasts the time that a reader has to accept a stream.
    await sleep(15_500);
    network.thaw();
    assert.deepEqual(await read, { values: [1, 2] });
  },
  "stream: a killed worker or host ends it with an error, and it never runs again": async () => {
    await using fixture = await faultScene({ queue: { type: "quorum" }, http: "POST /gen" });
    const { host, seen, client, begin } = fixture;
    // Calls that share a worker which dies are otherwise run again.
    for (
      const { values } of await Promise.all([begin("a"), begin("b")]).finally(host.killWorkers)
    ) {
      const rest = await drain(values);
      assert.deepEqual([rest.values, rest.error.code], [[], "crashed"]);
    }

    const { values } = await begin("c");
    const { origin } = await host.logged({ event: "gateway" });
    const response = await fetch(`${origin}/gen`, { method: "POST", body: untilAborted("http") });
    await host.kill();
    await assert.rejects(response.text());
    const [rest] = await Promise.all([drain(values), fixture.startHost()]);
    assert.deepEqual([rest.values, rest.error.code], [[], "unavailable"]);
    // A redelivery would have come before this.
    await client.call("gen", `await report("last", ctx)`);
    assert.deepEqual(["a", "b", "c"].map((id) => seen.of(id).length), [1, 1, 1]);
  },
  "stream: it outlasts an edit and the start of a shutdown, and keeps its place in an order":
    async () => {
      await using fixture = await faultScene({}, { env: { WARREN_SHUTDOWN_TIMEOUT: "4s" } });
      const { host, seen, client, project, begin } = fixture;
      const before = await begin("old");
      const ordered = generatorFile(seen, {}).replace(
        "config = {}",
        `config = { orderBy: () => "one" }`,
      );
      project.write("functions/gen.js", ordered);
      await host.logged({ function: "gen", event: "reloaded" });
      before.go();
      assert.deepEqual(await drain(before.values), { values: [2] });

      const first = await begin("first");
      const second = client.call("gen", `await report("second", ctx)`);
      const nested = await begin("nested", "outer", `yield* ctx.stream("gen", "yield 2; yield 3")`);
      const endless = await begin("endless", "outer");
      first.go();
      assert.deepEqual([await drain(first.values), await second], [{ values: [2] }, []]);
      assert.ok(seen.of("second")[0].began > seen.of("first")[0].ended);

      const { origin } = await host.logged({ event: "gateway" });
      const request = {
        method: "POST",
        body: untilAborted("page"),
        headers: { accept: "text/event-stream" },
      };
      const page = await fetch(`${origin}/outer`, request);
      const stopped = host.stop();
      await host.logged({ event: "stopping" });
      nested.go();
      assert.deepEqual(await drain(nested.values), { values: [2, 3] });
      assert.equal((await drain(endless.values)).error.code, "unavailable");
      assert.match(await page.text(), /data: 1\n\nevent: error\ndata: .*"This host is stopping"/);
      assert.equal((await seen.saw("page")).aborted, true);
      await stopped;
      assert.equal(await fixture.peer.depth("outer"), 0);
    },
});
