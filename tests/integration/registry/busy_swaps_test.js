import assert from "node:assert/strict";
import { source, times } from "../../support/function_source.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";

Deno.test("100 swaps under steady load lose, fail and repeat no call", async () => {
  // Every tenth also needs a new consumer.
  const version = (n) =>
    source(`async (input) => { await sleep(20); return { input, version: ${n} }; }`, {
      concurrency: 8 + Math.floor(n / 10),
    });
  await using fixture = await scene({ "functions/f.js": version(0) });
  const { peer, host } = fixture;
  let calls = 0;
  let newest = 0;
  const load = times(4, async () => {
    while (newest < 100) {
      const input = `${calls++}`;
      const { error, json } = await peer.call("f", input);
      assert.deepEqual([error, json.input], [undefined, input]);
      newest = Math.max(newest, json.version);
    }
  });
  const edits = async () => {
    for (let n = 1; n <= 100; n++) {
      fixture.project.write("functions/f.js", version(n));
      await until(`version ${n} to answer`, () => newest === n);
    }
  };
  await Promise.all([load, edits()]).finally(() => newest = Infinity);
  await until("the old workers to end", () => host.workers().length === 1);
  assert.equal((await host.stop()).code, 0);
  assert.equal(await peer.depth("f"), 0);
  assert.equal(peer.replies.length, calls);
  assert.deepEqual(host.find({ level: /warn|error/ }), []);
});
