// `warren runs`, beside a host and without one.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { consumersOf, CONTROLLED, tell } from "../../support/controls.js";
import { postgres } from "../../support/postgres.js";
import { project } from "../../support/project.js";
import { ORDER_FILES, ordersOf } from "../../support/sample_runs.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { open } from "../../support/stores.js";

async function shopOn(use, env = {}) {
  const parts = use(await scene(ORDER_FILES, { env: { ...CONTROLLED, ...env } }));
  await parts.host.logged({ event: "store_up" });
  const run = (args, options = {}) =>
    parts.project.run(["runs", ...args], {
      ...options,
      env: { AMQP_URL: parts.vhost.url, ...env, ...options.env },
    });
  const ending = (expected) => async (args, options) => {
    const { code, stdout, stderr } = await run(args, options);
    assert.equal(code, expected, stdout + stderr);
    return expected === 0 ? stdout : stderr;
  };
  const orders = use(await ordersOf(parts, env.WARREN_STORE));
  return { ...parts, orders, run, ok: ending(0), fails: ending(1) };
}

const shop = shared(shopOn);

concurrentTests({
  "runs show tells what a run waits for and owes, and notify lets it end": async () => {
    const { orders, ok, fails, peer } = await shop();
    await orders.place("a", "waiting", { lost: true });
    assert.match(await ok(["notify", "order", "a", "payed", "typo"]), /No wait has taken it/);
    const text = await ok(["show", "order", "a"]);
    assert.match(text, /Waits for:\n +waitFor paid +until 20/);
    assert.match(text, /no wait has taken:\n.* payed +typo/);
    assert.match(text, /Not sent yet .*"nowhere" does not exist.*\n.* queue "nowhere" +shipped/);

    const input = '{"cents":12345678901234567890}';
    const taken = await ok(["notify", "order", "a", "paid", "-"], { input });
    assert.match(taken, /has reached the run/);
    await orders.reaches("a", "done");
    const json = await ok(["show", "order", "a", "--json"]);
    assert.ok(json.includes(`"result":${input}`), json);
    assert.partialDeepStrictEqual(JSON.parse(json), {
      ...{ id: "a", state: "done", error: null },
      steps: [{ name: "reserve", result: { hold: 7 } }, { type: "waitFor", state: "done" }],
    });
    assert.match(await fails(["notify", "order", "a", "paid"]), /it is done. Nothing was sent/);
    assert.equal(await peer.depth("orders.in.dead"), 0);
  },

  "runs retry mends a failed undo, and then the run": async () => {
    const { orders, ok, fails } = await shop();
    await orders.place("b", "failed", { declined: true, stuck: true, quick: true });
    const listed = await ok(["list", "order", "--state", "undo_failed"]);
    assert.match(listed, /^STARTED.*\n\S+ +failed +b +1 undo failed; .*declined\n$/);
    await orders.mend("b");
    assert.match(await ok(["retry", "order", "b"]), /^The retry of the failed undos has reached/);
    assert.equal((await orders.reaches("b", "failed")).failedUndos, undefined);
    assert.equal(JSON.parse(await ok(["retry", "order", "b", "--json"])).outcome, "recorded");
    await orders.reaches("b", "done");
    assert.match(await fails(["retry", "order", "b"]), /Only a failed run .* Nothing was sent/);
  },

  "runs says when there is no such run, and keeps an early event for it": async () => {
    const { orders, ok, fails } = await shop();
    assert.match(await fails(["cancel", "order", "c"]), /There is no run "c"/);
    assert.match(await fails(["notify", "order", "c", "paid", "{", "--json"]), /JSON/);
    const { outcome, state } = JSON.parse(
      await ok(["notify", "order", "c", "paid", "5", "--json"]),
    );
    assert.deepEqual([outcome, state], ["recorded", null]);
    assert.match(await fails(["show", "order", "c"]), /no run "c" yet. 1 event is kept/);
    await orders.place("c", "done");
    assert.equal(JSON.parse(await ok(["show", "orders.in", "c", "--json"])).result, 5);
  },

  "runs prints no control character that a run holds": async () => {
    const { orders, ok } = await shop();
    const id = "d\x1b[2J\u009b\u202e";
    await orders.place(id, "failed", { hold: id, refusal: `${id}\r` });
    const outputs = await Promise.all([
      ok(["list", "order"]),
      ok(["show", "order", id]),
      ok(["show", "order", id, "--json"]),
    ]);
    for (const output of outputs) assert.doesNotMatch(output, /(?!\n)[\p{Cc}\u202e]/u);
    assert.ok(outputs[0].includes("d\\u{1b}[2J\\u{9b}\\u{202e}"));
    assert.equal(JSON.parse(outputs[2]).id, id);
  },

  "runs refuses a store that the hosts do not use, and creates none": async () => {
    const { fails, project: { path } } = await shop();
    await using other = await open(`sqlite:${path("other.sqlite")}`);
    await other.heartbeat("gone", 1);
    for (const file of ["missing/store.sqlite", "other.sqlite"]) {
      const error = await fails(["list", "order", "--store", `sqlite:${file}`]);
      assert.ok(error.includes(path(file)) && error.includes(path(".warren/store.sqlite")), error);
    }
    assert.ok(!existsSync(path("missing")));
    assert.match(await fails(["list", "ordr"]), /Did you mean "order"/);
    assert.match(await fails(["list", "mended"]), /not a workflow/);
  },

  "on PostgreSQL, runs reads with no host or broker, and says when a message waits": async () => {
    await using stack = new AsyncDisposableStack();
    const database = stack.use(await postgres());
    const env = { WARREN_STORE: database.url };
    const { orders, ok, run, fails, host, peer, vhost, startHost, project: { path } } =
      await shopOn(
        (resource) => stack.use(resource),
        env,
      );
    assert.equal(await ok(["list", "order"]), "No runs.\n");
    await Promise.all([orders.place("e", "waiting"), orders.place("f", "waiting")]);
    await tell(host, "pause", "order");
    assert.match(await ok(["cancel", "order", "e"]), /waits in the queue. The workflow is paused/);
    await tell(host, "resume", "order");
    await orders.reaches("e", "cancelled");
    await host.stop();
    await consumersOf(peer, "orders.in", 0);
    assert.match(
      await ok(["notify", "order", "f", "paid"]),
      /waits in the queue. No host is serving/,
    );

    const noBroker = (name) => ({ env: { AMQP_URL: `amqp://127.0.0.1:1/${name}` } });
    const { stdout, stderr } = await run(["list", "order", "--json"], noBroker(vhost.name));
    const listed = stdout.trim().split("\n").map((line) => JSON.parse(line));
    assert.deepEqual(listed.map(({ state }) => state).sort(), ["cancelled", "waiting"]);
    assert.match(stderr, /Using the store at postgres:\/\/127/);
    assert.match(await fails(["list", "order"], noBroker("other")), /nothing .* vhost "other"/);

    const empty = await database.database();
    assert.match(await fails(["list", "order", "--store", empty.url]), /No host .* has used/);
    assert.equal((await empty.query("SELECT FROM pg_class WHERE relname ~ '^warren'")).rowCount, 0);
    assert.ok(!existsSync(path(".warren/store.sqlite")));
    await startHost({ env });
    await orders.reaches("f", "done");
  },

  "runs names a mistake in its command line": async () => {
    await using files = await project();
    for (
      const [args, cause] of [
        [["lst"], /Choose list, show, notify, cancel or retry; got "lst"/],
        [["list"], /NAME is missing/],
        [["notify", "order", "a"], /EVENT is missing/],
        [["cancel", "order", "a", "--all"], /--all does not go with cancel/],
        [["list", "order", "--state", "faild"], /--state must be one of running/],
      ]
    ) {
      const { code, stderr } = await files.run(["runs", ...args]);
      assert.equal(code, 2);
      assert.match(stderr, cause);
    }
  },
});
