import assert from "node:assert/strict";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { childrenOf, isAlive } from "../../support/host.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const QUICK = { timeout: 500 };
const SMALL = { memory: "96MB" };
const NEVER = "await new Promise(() => {})";

/** What a function does, the code that its caller gets, and its config. */
const MISBEHAVIOURS = {
  "an endless loop": ["for (;;);", "timeout", QUICK],
  "an endless loop after an await": ["await sleep(1); for (;;);", "timeout", QUICK],
  "an endless microtask loop": ["for (;;) await null;", "timeout", QUICK],
  "a promise that never settles": [NEVER, "timeout", QUICK],
  "a call that has cleared the worker's timers": [
    `await sleep(1); globalThis.setInterval = () => 0; performance.now = () => 0; ${NEVER}`,
    "timeout",
    QUICK,
  ],
  "heap exhaustion": ["for (const a = [];;) a.push({ a: [a.length] });", "out_of_memory", SMALL],
  "hoarded typed arrays": [
    `const a = globalThis.hoard = [];
    for (; a.length < 100; await sleep(5)) a.push(new Uint8Array(4e6).fill(1)); ${NEVER}`,
    "out_of_memory",
    SMALL,
  ],
  "Deno.exit": ["Deno.exit(0);", "crashed"],
  "a stack overflow": ["const f = () => f() + 1; f();", "failed"],
  "an unhandled rejection": [`Promise.reject(new Error("stray")); ${NEVER}`, "crashed"],
  "a throw in a timer": [`setTimeout(() => { throw new Error("stray"); }); ${NEVER}`, "crashed"],
  "a thrown string": ["throw 'text';", "failed"],
  "a thrown undefined": ["throw undefined;", "failed"],
  "a thrown value that cannot be read": ["throw new Proxy({}, { get() { throw 1; } });", "failed"],
  "Deno.kill on the host": ["Deno.kill(Deno.ppid, 'SIGKILL');", "failed"],
  "process.kill on the host": ["process.kill(process.ppid, 'SIGKILL');", "failed"],
  "a flood of console output": ["for (;;) console.log('x'.repeat(2000));", "timeout", QUICK],
  "a flood with no line break": [
    "for (const x = new Uint8Array(1e6).fill(120);;) Deno.stdout.writeSync(x);",
    "timeout",
    QUICK,
  ],
};

const cases = Object.entries(MISBEHAVIOURS);

const misbehavingScene = shared(async (use) => {
  const fixture = use(
    await scene(Object.fromEntries(cases.map(([, [code, , config]], index) => [
      `functions/f${index}.js`,
      source(`async (input) => { if (input === "good") return "fine"; ${code} }`, config),
    ]))),
  );
  const tested = [];
  return { ...fixture, tested };
}, async ({ host, peer, tested }) => {
  const floods = Object.keys(MISBEHAVIOURS).filter((name) => name.includes("flood"));
  if (floods.every((name) => tested.includes(name))) {
    await host.logged({ message: /^Dropped \d+ bytes of output/ });
  }
  assert.equal(peer.replies.length, 2 * tested.length);
  assert.equal((await host.stop()).code, 0);
});

// Four at a time, so that the loops leave the others some of the processor.
for (let from = 0; from < cases.length; from += 4) {
  const tests = cases.slice(from, from + 4).map((
    [name, [, code]],
    index,
  ) => [`${name} fails its own message, and the function serves the next`, async () => {
    const { peer, tested } = await misbehavingScene();
    tested.push(name);
    assert.equal((await peer.call(`f${from + index}`, "bad")).error, code);
    assert.equal((await peer.call(`f${from + index}`, "good")).text, "fine");
  }]);
  concurrentTests(Object.fromEntries(tests));
}

const neighbourScene = shared(async (use) => {
  const busy = (work) =>
    source(`async (n, { attempt }) => { console.log("ran"); ${work}; return attempt; }`, {
      timeout: 3000,
    });
  const fixture = use(
    await scene({
      "functions/polite.js": source(
        `async (input, { signal, log }) => {
        if (input === "wait") await new Promise((resolve) => signal.onabort = resolve);
        if (signal.aborted) log.info("aborted", { text: signal.reason.name });
        return Deno.pid;
      }`,
        QUICK,
      ),
      "functions/deaf.js": source(
        `async (input, { signal }) => {
        console.log(input);
        if (input !== "deaf") return await sleep(1800).then(() => Deno.pid);
        signal.onabort = () => console.log("aborted " + Deno.pid);
        for (;;) await sleep(10);
      }`,
        { timeout: 6000 },
      ),
      "functions/late.js": source(`(input) => {
      if (input === "stray") sleep(20).then(() => { throw new Error("too late"); });
      return input === "stray" ? "done" : sleep(1500).then(() => "beside");
    }`),
      // The first call's loop runs the callbacks of all, as a connection opened on first use does.
      "functions/pooled.js": source(
        `async (text, { attempt, signal, log }) => {
        loop ??= (async () => { for (;; await sleep(5)) callbacks.shift()?.(); })();
        await new Promise((resolve) => callbacks.push(() => resolve(JSON.parse(text))));
        log.info("parsed");
        if (!ran.alone) await new Promise((resolve) => signal.onabort = resolve);
        return attempt;
      }`,
        { timeout: "20s" },
        `let loop; const callbacks = [];
      const ran = { alone: await Deno.stat("functions/_again").catch(() => false) };`,
      ),
      "functions/budget.js": source(`async (how, ctx) => {
      await sleep(how === "wait" ? 1000 : 200);
      while (how === "work" && Date.now() < ctx.deadline - 29_500);
      return how;
    }`),
      "functions/churn.js": source(`() => {
      for (let n = 0; n < 40; n++) new Uint8Array(50 * 2 ** 20).fill(1);
      return "done";
    }`),
      "functions/throws.js": busy(`await sleep(50); spin(400); throw new Error("Its own")`),
      "functions/sync.js": busy("spin(400)"),
      "functions/awaited.js": busy("await sleep(50); spin(400)"),
      "functions/slices.js": source("async () => { for (;; spin(400)) await sleep(1); }", QUICK),
    }),
  );
  const { peer, host } = fixture;
  const isNotCharged = async (name) => {
    const replies = await times(16, () => peer.call(name));
    assert.deepEqual(replies.map(({ text }) => text), Array(16).fill("1"));
    await host.logged({ function: name, message: "ran" }, 16);
    assert.deepEqual(host.find({ function: name, message: /worker ended/ }), []);
    assert.equal(host.find({ function: name, message: "ran" }).length, 16);
  };
  return { ...fixture, isNotCharged };
});

concurrentTests({
  "a call that heeds its signal keeps its worker": async () => {
    const { host, peer } = await neighbourScene();
    const before = await peer.call("polite", "pid");
    assert.equal((await peer.call("polite", "wait")).error, "timeout");
    await host.logged({ function: "polite", message: "aborted", text: "TimeoutError" });
    assert.equal((await peer.call("polite", "pid")).text, before.text);
  },
  "a call that ignores its signal is killed, after its neighbour has finished": async () => {
    const { host, peer } = await neighbourScene();
    assert.equal((await peer.call("deaf", "deaf")).error, "timeout");
    const neighbour = peer.call("deaf", "neighbour");
    const { message } = await host.logged({ function: "deaf", message: /^aborted/ });
    assert.equal((await neighbour).error, undefined);
    await until("the worker's end", () => !isAlive(message.split(" ")[1]));
    assert.equal(host.find({ function: "deaf", message: "neighbour" }).length, 1);
  },
  "an error in a connection that calls share is not charged to the one that opened it":
    async () => {
      const { host, peer, project } = await neighbourScene();
      const opener = peer.call("pooled", "1");
      await host.logged({ function: "pooled", message: "parsed" });
      project.write("functions/_again", "");
      await peer.send("pooled", "not JSON");
      assert.equal((await opener).text, "1");
      await host.logged({ function: "pooled", message: /^Unhandled rejection.*not JSON/ });
    },

  "a rejection after its call has ended is logged, and fails nothing": async () => {
    const { host, peer } = await neighbourScene();
    const replies = await Promise.all([peer.call("late", "beside"), peer.call("late", "stray")]);
    assert.deepEqual(replies.map(({ text }) => text), ["beside", "done"]);
    await host.logged({ function: "late", message: "Unhandled rejection: too late" });
  },
});

concurrentTests({
  "a call is not charged for waiting behind sync work": async () => {
    const { isNotCharged } = await neighbourScene();
    await isNotCharged("sync");
  },
  "a call is not charged for waiting behind awaited work": async () => {
    const { isNotCharged } = await neighbourScene();
    await isNotCharged("awaited");
  },
});

Deno.test("the error of a call that waited behind others is not taken for a timeout", async () => {
  const { peer } = await neighbourScene();
  const replies = await times(16, () => peer.call("throws"));
  assert.deepEqual(replies.map(({ error }) => error), Array(16).fill("failed"));
});

Deno.test("a call that watches its deadline reaches it, whoever waits beside it", async () => {
  const { host, peer } = await neighbourScene();
  const replies = await Promise.all(["wait", "work"].map((how) => peer.call("budget", how)));
  assert.deepEqual(replies.map(({ text }) => text), ["wait", "work"]);
  assert.deepEqual(host.find({ function: "budget", message: /worker ended/ }), []);
});

Deno.test("buffers that are garbage do not count as memory", async () => {
  const { peer } = await neighbourScene();
  assert.equal((await peer.call("churn")).text, "done");
});

Deno.test("calls that take turns to hold the thread still time out", async () => {
  const { peer } = await neighbourScene();
  const replies = await times(2, () => peer.call("slices"));
  assert.deepEqual(replies.map(({ error }) => error), ["timeout", "timeout"]);
});

Deno.test("no worker or subprocess outlives a killed host", async () => {
  await using fixture = await scene({
    "deno.json": { warren: { permissions: { parent: { run: ["sleep"] } } } },
    "functions/idle.js": source("() => 1"),
    "functions/loop.js": source("() => { console.log('looping'); for (;;); }"),
    "functions/parent.js": source("() => new Deno.Command('sleep', { args: ['60'] }).spawn().pid"),
  });
  await fixture.peer.call("idle");
  const subprocess = Number((await fixture.peer.call("parent")).text);
  await fixture.peer.send("loop");
  await fixture.host.logged({ message: "looping" });
  assert.equal(fixture.host.workers().length, 3);
  const family = [...childrenOf(fixture.host.pid), subprocess];
  assert.ok(family.every(isAlive));
  await fixture.host.kill();
  await until("every process to end", () => !family.some(isAlive));
});
