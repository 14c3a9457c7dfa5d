import assert from "node:assert/strict";
import { cronOf } from "../../../host/config/cron.ts";
import { toSettings } from "../../../host/config/to_settings.ts";
import { times } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { sharedStore } from "../../support/stores.js";
import { witness } from "../../support/witness.js";

/** The next three ticks after `from`, as months, days and times of 2026 in UTC. */
function ticks(schedule, from) {
  const cron = cronOf(toSettings("f", { schedule }).schedule);
  let at = new Date(`2026-${from}Z`);
  return [1, 2, 3].map(() => (at = cron.nextRun(at)).toISOString().slice(5, 16)).join(" ");
}

Deno.test("a schedule follows its time zone through changes of daylight saving", () => {
  const paris = (cron) => ({ cron, timezone: "Europe/Paris" });
  assert.equal(ticks("0 9 * * *", "03-28T00:00"), "03-28T09:00 03-29T09:00 03-30T09:00");
  assert.equal(ticks(paris("0 9 * * *"), "03-28T00:00"), "03-28T08:00 03-29T07:00 03-30T07:00");
  // 02:30 does not exist on 29 March, and comes twice on 25 October.
  assert.equal(ticks(paris("30 2 * * *"), "03-28T00:00"), "03-28T01:30 03-29T01:00 03-30T00:30");
  assert.equal(ticks(paris("30 2 * * *"), "10-24T00:00"), "10-24T00:30 10-25T00:30 10-26T01:30");
  assert.equal(ticks(paris("30 2 * * *"), "10-25T01:10"), "10-26T01:30 10-27T01:30 10-28T01:30");
  assert.equal(ticks(paris("0 * * * *"), "10-24T23:30"), "10-25T00:00 10-25T01:00 10-25T02:00");
});

Deno.test("a step may start from one number", () => {
  assert.equal(ticks("0/5 * * * *", "03-02T00:50"), "03-02T00:55 03-02T01:00 03-02T01:05");
  assert.equal(ticks("0 1/10 * * *", "03-02T02:00"), "03-02T11:00 03-02T21:00 03-03T01:00");
});

Deno.test("another scheduler's spelling is refused, with one that runs at the times meant", () => {
  // 2 March 2026 is a Monday.
  const meant = {
    "30 23 * * ? *": "03-02T23:30 03-03T23:30 03-04T23:30",
    "cron(0/15 * * * ? *)": "03-02T00:15 03-02T00:30 03-02T00:45",
    "0 18 ? * 2-3 *": "03-02T18:00 03-03T18:00 03-09T18:00",
    "0 8 ? * 6#1 2026": "03-06T08:00 04-03T08:00 05-01T08:00",
    "0 0 9 ? * 2": "03-02T09:00 03-09T09:00 03-16T09:00",
  };
  for (const [schedule, expected] of Object.entries(meant)) {
    assert.throws(() => toSettings("f", { schedule }), ({ message }) => {
      // 2026 may have passed, so this does not go through the check that a tick is still to come.
      const cron = cronOf({ cron: /Write "(.+?)"/.exec(message)[1], timezone: "UTC" });
      const runs = cron.nextRuns(3, new Date("2026-03-02T00:00Z"));
      assert.equal(runs.map((at) => at.toISOString().slice(5, 16)).join(" "), expected);
      return true;
    });
  }
  assert.equal(ticks("0 0 12 * * ?", "03-02T00:00"), "03-02T12:00 03-03T12:00 03-04T12:00");
  assert.equal(ticks("0 0 9 ? * MON#2", "03-02T00:00"), "03-09T09:00 04-13T09:00 05-11T09:00");
});

const twoHostScene = shared(async (use) => {
  const seen = use(witness());
  const source = (id, config) =>
    seen.source(config, `(_, ctx) => report("${id}", ctx, { tick: ctx.message.messageId })`);
  // Kathmandu is 5:45 ahead, so these hours there are not the present hour in UTC.
  const hour = new Date(Date.now() + 5.75 * 36e5).getUTCHours();
  const zoned = `{ cron: "* * ${hour},${(hour + 1) % 24} * * *", timezone: "Asia/Kathmandu" }`;
  const fixture = use(
    await scene({
      "functions/each.js": source("each", `{ schedule: ${zoned} }`),
      "functions/edited.js": source("yearly", `{ schedule: "0 0 29 2 *" }`),
    }, { start: false }),
  );
  const store = await sharedStore(use);
  const hosts = await times(2, () => fixture.startHost(store));
  const dueOf = ({ tick }) => Date.parse(tick.slice("tick-".length));
  return { ...fixture, seen, source, store, hosts, dueOf };
});

Deno.test("an edit of a schedule takes effect at once", async () => {
  const { dueOf, project, seen, source } = await twoHostScene();
  const config = `{ schedule: "* * * * * *", idempotency: true, orderBy: () => "all" }`;
  const edited = Date.now();
  project.write("functions/edited.js", source("edited", config));
  await seen.saw("edited", 2);
  // A host that has not swapped yet may take a tick from the one that has.
  const runs = [...seen.of("yearly"), ...seen.of("edited")];
  assert.deepEqual(runs.filter((run) => dueOf(run) < edited), []);
});

Deno.test("on two hosts each tick runs once, and never early", async () => {
  const { dueOf, seen } = await twoHostScene();
  await seen.saw("each", 4);
  const runs = seen.of("each");
  assert.equal(new Set(runs.map(dueOf)).size, runs.length);
  assert.ok(runs.every((run) => run.at >= dueOf(run)));
});

Deno.test("ticks that pass while all hosts are down are skipped", async () => {
  await using fixture = await twoHostScene.take();
  const { dueOf, hosts, peer, seen, startHost, store } = fixture;
  for (const { code } of await Promise.all(hosts.map((host) => host.stop()))) {
    assert.equal(code, 0);
  }
  const stopped = Date.now();
  await new Promise((resolve) => setTimeout(resolve, 1100));
  const [started, before] = [Date.now(), seen.of("each").length + await peer.depth("each")];
  await startHost(store);
  await seen.saw("each", before + 1);
  assert.deepEqual(
    seen.of("each").map(dueOf).filter((due) => due > stopped && due < started),
    [],
  );
});
