import assert from "node:assert/strict";
import { Timeouts } from "../../host/async/timeouts.ts";
import { Clock } from "../../host/testing/clock.ts";

Deno.test("timeouts that share a timer pass or are cancelled one by one", () => {
  using clock = new Clock(0);
  const timeouts = new Timeouts();
  const passed = [];
  const after = (time, name) => clock.asHost(() => timeouts.after(time, () => passed.push(name)));
  const [first, second] = [after(10, "first"), after(10, "second")];
  const alone = after(5, "alone");
  const never = after(Infinity, "never");
  for (const cancel of [first, first, alone]) cancel();
  assert.equal(clock.next, 10);
  clock.moveTo(10);
  clock.fireNext();
  assert.deepEqual(passed, ["second"]);

  const late = after(0, "late");
  second();
  assert.equal(clock.next, 10, "cancelling what has passed leaves a later timer alone");
  late();
  never();
  assert.equal(clock.next, Infinity);
});
