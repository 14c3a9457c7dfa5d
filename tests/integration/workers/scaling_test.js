import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { source, times } from "../../support/function_source.js";
import { LINUX_ONLY } from "../../support/processes.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const CPU_BOUND = source("() => { spin(30); return Deno.pid; }");

/** Keeps 16 calls under way until `enough`, and resolves with the workers that answered. */
async function load({ peer }, name, enough) {
  const pids = new Set();
  let calls = 0;
  await times(16, async () => {
    while (!enough(pids, calls++)) {
      assert.ok(calls < 1500, "the load never had its effect");
      pids.add((await peer.call(name)).text);
    }
  });
  return pids;
}

const scalingScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/io.js": source("() => sleep(100).then(() => Deno.pid)", { idle: 1000 }),
      "functions/cpu.js": CPU_BOUND,
    }),
  );
  const { host } = fixture;
  const workers = (count) => until(`${count} workers`, () => host.workers().length === count);
  return { ...fixture, workers };
});

Deno.test("an I/O-bound function stays in one worker", async () => {
  const fixture = await scalingScene();
  const { workers } = fixture;
  // Without /proc, a worker that the machine holds up for a moment looks busy.
  let size;
  for (let runs = 0; runs < 3 && size !== 1; runs++) {
    await workers(0);
    ({ size } = await load(fixture, "io", (_, calls) => calls > 200));
  }
  assert.equal(size, 1);
});

Deno.test(
  "a worker that is stalled, and computes nothing, gets no company",
  LINUX_ONLY,
  async () => {
    const fixture = await scalingScene();
    await fixture.workers(0);
    const pid = Number((await fixture.peer.call("io")).text);
    let stalled = true;
    const pids = load(fixture, "io", () => !stalled);
    // By the end of these calls, the work of its start has left its load.
    for (let n = 0; n < 4; n++) await fixture.peer.call("io");
    Deno.kill(pid, "SIGSTOP");
    await sleep(600);
    const during = fixture.host.workers();
    Deno.kill(pid, "SIGCONT");
    stalled = false;
    await pids;
    assert.deepEqual(during, [pid]);
  },
);

Deno.test("a run of 16 MB bodies at default settings ends no worker", async () => {
  await using fixture = await scene({
    "functions/f.js": source("(text) => sleep(20).then(() => text.length)"),
  });
  const body = new Uint8Array(2 ** 24).fill(97);
  const replies = await times(
    16,
    () => fixture.peer.call("f", body, { contentType: "text/plain" }),
  );
  assert.ok(replies.every(({ json }) => json === body.length));
  assert.deepEqual(fixture.host.find({ message: /worker ended/ }), []);
});

Deno.test("a finished call is answered though the backlog behind it never moves", async () => {
  const blocks =
    "(n) => n === 0 ? 'done' : Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0)";
  await using fixture = await scene({ "functions/f.js": source(blocks, { timeout: "5m" }) }, {
    start: false,
  });
  const { peer } = fixture;
  await peer.channel.assertQueue("f");
  const replies = await peer.collect("replies");
  for (let n = 0; n < 32; n++) {
    await peer.send("f", `${n}`, { contentType: "application/json", replyTo: "replies" });
  }
  await fixture.startHost();
  await until("the first reply", () => replies.length > 0);
  assert.deepEqual(replies.map(({ json }) => json), ["done"]);
});

Deno.test("after idle a function has no worker, and the next message starts one", async () => {
  const { peer, workers } = await scalingScene();
  await workers(0);
  assert.equal((await peer.call("io")).error, undefined);
  await workers(0);
});

Deno.test("a CPU-bound function spreads over workers, and shrinks again", {
  ignore: navigator.hardwareConcurrency < 2,
}, async () => {
  const fixture = await scalingScene();
  const { host, project, workers } = fixture;
  await workers(0);
  await load(fixture, "cpu", (pids) => pids.size > 1);
  assert.ok(host.workers().length <= navigator.hardwareConcurrency);
  await workers(1);
  project.remove("functions/cpu.js");
  await workers(0);
});

Deno.test("idle: false keeps a worker warm, even after it dies", async () => {
  await using fixture = await scalingScene.take();
  const { host, project, workers } = fixture;
  await workers(0);
  project.write("functions/warm.js", source("() => 1", { idle: false }, "console.log('up');"));
  // The first load only reads its config.
  await host.logged({ message: "up" }, 2);
  await host.killWorkers();
  await host.logged({ message: "up" }, 3);
  await workers(1);
});

Deno.test(
  "a host that may use one core keeps a CPU-bound function in one worker",
  LINUX_ONLY,
  async () => {
    const [, core] = Deno.readTextFileSync("/proc/self/status").match(/Cpus_allowed_list:\s*(\d+)/);
    const through = ["taskset", "--cpu-list", core];
    await using fixture = await scene({ "functions/cpu.js": CPU_BOUND }, { through });
    assert.equal((await load(fixture, "cpu", (_, calls) => calls > 60)).size, 1);
  },
);

Deno.test("200 functions are never 200 processes", async () => {
  const files = Array.from({ length: 200 }, (_, n) => [`functions/f${n}.js`, source(`() => ${n}`)]);
  await using fixture = await scene(Object.fromEntries(files), { ready: false });
  const { host } = fixture;
  let most = 0;
  for (let served = 1; served <= 200; served++) {
    await until(`function ${served} to serve`, () => {
      most = Math.max(most, host.children().length);
      return host.find({ event: "serving" }).length >= served;
    }, 180_000);
  }
  assert.ok(most > 1 && most <= 20 + 5 * navigator.hardwareConcurrency, `${most} at once`);
  await until("no worker", () => host.workers().length === 0);
  assert.equal((await fixture.peer.call("f199")).text, "199");
});
