import assert from "node:assert/strict";
import { PollSchedule } from "../../host/registry/poll_schedule.ts";
import { project } from "../support/project.js";
import { until } from "../support/wait.js";

Deno.test("a large project is looked at when a file changes, or else after a while", async () => {
  await using files = await project();
  using schedule = new PollSchedule(files.path("functions"), 250);
  // The test sets the clock, so only the watcher can make a look due.
  let now = 0;
  performance.now = () => now;
  try {
    assert.deepEqual([3, 3, 200, 200].map((count) => schedule.isDue(count)), [
      true,
      true,
      true,
      false,
    ]);
    now += 3000;
    assert.deepEqual([schedule.isDue(200), schedule.isDue(200)], [true, false]);
    files.write("functions/new.js", "");
    await until("the watcher's hint", () => schedule.isDue(200));
  } finally {
    delete performance.now;
  }
});
