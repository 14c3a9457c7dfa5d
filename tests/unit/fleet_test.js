import assert from "node:assert/strict";
import { toSettings } from "../../host/config/to_settings.ts";
import { Absentees, GRACE } from "../../host/fleet/bindings/absentees.ts";
import { staleIn } from "../../host/fleet/bindings/claims.ts";
import { HEARTBEAT, Presence } from "../../host/fleet/presence.ts";
import { encode, SAMPLE } from "../../host/fleet/protocol.ts";
import { MAX_HOSTS } from "../../host/fleet/questions.ts";

const HOUR = 3_600_000;

Deno.test("a silent host is gone, then forgotten, and the list of hosts is bounded", () => {
  const presence = new Presence();
  const hear = (name, now) => presence.hear({ name, version: "1", uptime: 5 }, "queue", now);
  const seen = (now) => presence.peers(now).map(({ uptime, gone }) => [uptime, gone]);
  assert.deepEqual([hear("a", 0), hear("a", 0)], [true, false]);
  assert.deepEqual(seen(2 * HEARTBEAT), [[2 * HEARTBEAT + 5, false]]);
  assert.deepEqual(seen(14_000), [[5, true]]);
  presence.extendDeadlines(10_000);
  assert.deepEqual([seen(20_000)[0][1], seen(24_000)[0][1]], [false, true]);
  assert.deepEqual(seen(HOUR), []);
  for (let n = 0; n < 2 * MAX_HOSTS; n++) hear(`host ${n}`, n);
  assert.equal(presence.peers(2 * MAX_HOSTS).length, MAX_HOSTS);
});

Deno.test("the largest heartbeats of 20 hosts take under half of 100 KB a second", () => {
  const ids = Array(SAMPLE).fill("12345678");
  const { length } = encode({
    ...{ kind: "heartbeat", name: "x".repeat(76), version: "10.10.10", uptime: 365 * 24 * HOUR },
    ...{ login: "123456789012", queues: ids, paused: ids, delayQueues: 2 ** 29 },
  });
  assert.ok(20 * 21 * length / HEARTBEAT < 50, `${length} bytes each`);
});

Deno.test("an absent host is waited for, anew after this one could not listen", () => {
  const absentees = new Absentees();
  const [known, none] = [new Set(["a"]), new Set()];
  absentees.update(known, none, 0);
  // A reading of the record may lack a host, when another has taken its message just then.
  absentees.update(none, none, 1);
  assert.deepEqual([absentees.anyAwaited(GRACE - 1), absentees.anyAwaited(GRACE)], [true, false]);
  absentees.restartGrace(GRACE);
  assert.ok(absentees.anyAwaited(GRACE + 1));
  absentees.update(known, known, GRACE + 1);
  assert.ok(!absentees.anyAwaited(GRACE + 1));
});

Deno.test("a namesake's queue is given up only if this one has just replaced it", () => {
  const settings = toSettings("f", { queue: "new", routingKey: "key" });
  const entry = (queue, more) => (
    { queue, name: "f", project: "p", since: 0, seen: 0, bindings: settings.bindings, ...more }
  );
  const stale = (old) =>
    staleIn([entry("new"), entry("old", old)], [settings], "p", new Map())
      .map(({ entry }) => entry.queue);
  assert.deepEqual(stale({ seen: HOUR / 2 }), ["old"]);
  assert.deepEqual(stale({ seen: 2 * HOUR }), []);
  assert.deepEqual(stale({ project: "another" }), []);
  assert.deepEqual(stale({ name: "g" }), []);
  // Two images may well have the same login, the same folder and a function of the same name.
  assert.deepEqual(stale({ bindings: toSettings("f", { routingKey: "other" }).bindings }), []);
});
