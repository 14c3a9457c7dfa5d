import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Semaphore } from "../../host/async/semaphore.ts";

Deno.test("each delivery runs in order within the limit, or goes back, and never both", async () => {
  const actions = fc.array(fc.constantFrom("arrive", "arrive", "finish", "reopen"));
  const property = fc.asyncProperty(
    fc.integer({ min: 1, max: 3 }),
    actions,
    async (limit, actions) => {
      const semaphore = new Semaphore(() => limit);
      const [running, started, back] = [[], [], []];
      let [consumer, count] = [new AbortController(), 0];
      const act = {
        async arrive() {
          const n = count++;
          if (!await semaphore.acquire(consumer.signal)) return back.push(n);
          started.push(n);
          running.push(() => semaphore.release());
        },
        finish: () => running.shift()?.(),
        reopen() {
          consumer.abort();
          consumer = new AbortController();
        },
      };
      for (const action of [...actions, ...actions.map(() => "finish")]) {
        act[action]();
        await Promise.resolve();
        const waiting = count - started.length - back.length;
        assert.ok(waiting === 0 ? running.length <= limit : running.length === limit);
      }
      const rising = (numbers) => numbers.toSorted((a, b) => a - b);
      assert.deepEqual(started, rising(started));
      assert.deepEqual(rising([...started, ...back]), [...Array(count).keys()]);
    },
  );
  await fc.assert(property, { seed: 4, numRuns: 300 });
});
