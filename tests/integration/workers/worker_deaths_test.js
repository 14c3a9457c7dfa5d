import assert from "node:assert/strict";
import { FRAME, METHODS } from "../../../host/ipc/protocol.ts";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { source, times } from "../../support/function_source.js";
import { childrenOf } from "../../support/host.js";
import { LINUX_ONLY } from "../../support/processes.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const POISONS = {
  exit: ["Deno.exit(1)", "crashed", {}],
  loop: ["for (;;);", "timeout", { timeout: "2s" }],
  heap: ["for (const a = [];;) a.push({ a: [a.length] })", "out_of_memory", { memory: "96MB" }],
};

const poisonScene = shared(async (use) => {
  const retry = { attempts: 2, delay: 1 };
  const fixture = use(
    await scene(Object.fromEntries(
      Object.entries(POISONS).map(([name, [poison, , config]]) => [
        `functions/${name}.js`,
        source(
          `async (n, { attempt }) => { await sleep(2); if (n === "500") ${poison}; return attempt; }`,
          { ...config, ...name === "exit" && { retry } },
        ),
      ]),
    )),
  );
  const tested = [];
  return { ...fixture, tested };
}, ({ peer, tested }) => {
  assert.equal(peer.replies.length, 1001 * tested.length);
});

concurrentTests(
  Object.fromEntries(
    Object.entries(POISONS).map((
      [name, [, code]],
    ) => [
      `one poison message (${name}) among 1,000 fails alone, and costs the rest no attempt`,
      async () => {
        const { peer, tested } = await poisonScene();
        tested.push(name);
        const replies = await times(1001, (n) => peer.call(name, `${n}`));
        const odd = replies.flatMap(({ text, error }, n) =>
          text === "1" ? [] : [[n, error ?? text]]
        );
        assert.deepEqual(odd, [[500, code]]);
      },
    ]),
  ),
);

Deno.test("a function that dies on load backs off, and its messages stay", async () => {
  const needsFile = `console.log("loading"); try { Deno.statSync("functions/_up"); }
    catch { Deno.exit(3); }`;
  await using fixture = await scene({
    "functions/f.js": source("(_, { attempt }) => attempt", { idle: 100 }, needsFile),
  }, { start: false });
  const { peer, project } = fixture;
  await peer.channel.assertQueue("f");
  let replies = times(3, () => peer.call("f"));
  const host = await fixture.startHost();
  const recovers = async () => {
    const loads = host.find({ message: "loading" }).length;
    await host.logged({ message: "loading" }, loads + 2);
    await until("the messages to be in the queue", async () => await peer.depth("f") === 3);
    const [first, second] = host.find({ message: "loading" }).slice(loads);
    assert.ok(new Date(second.time) - new Date(first.time) >= 300);
    project.write("functions/_up", "");
    assert.deepEqual((await replies).map(({ text }) => text), ["1", "1", "1"]);
  };
  // At the first start.
  await host.logged({ event: "load_failed", cause: /f\.js.*exited with code 3/ });
  await recovers();
  // Later, from zero.
  await until("no worker", () => host.workers().length === 0);
  project.remove("functions/_up");
  replies = times(3, () => peer.call("f"));
  await host.logged({ event: "down" });
  await recovers();
});

Deno.test("a pool that could not start a worker for a suspect starts from zero again", async () => {
  await using fixture = await scene({
    "deno.json": { warren: { permissions: { f: { write: ["./functions/_once"] } } } },
    "functions/f.js": source(
      `async (input) => { if (input === "exit") Deno.exit(1); return input; }`,
      { idle: 1500 },
      `if (await Deno.remove("functions/_once").then(() => true, () => false)) {
        console.log("doomed");
        await sleep(500);
        Deno.exit(3);
      }`,
    ),
  });
  await fixture.peer.call("f", "warm");
  fixture.project.write("functions/_once", "");
  const poison = fixture.peer.call("f", "exit");
  await fixture.host.logged({ message: "doomed" });
  assert.equal((await fixture.peer.call("f", "meanwhile")).text, "meanwhile");
  assert.equal((await poison).error, "crashed");
  await until("no worker", () => fixture.host.workers().length === 0);
  assert.equal((await fixture.peer.call("f", "again")).text, "again");
});

const u32 = (n) => [n >>> 24, n >>> 16 & 255, n >>> 8 & 255, n & 255];
const frame = (kind, id, ...payload) => [...u32(5 + payload.length), kind, ...u32(id), ...payload];
const long = (text) => [...u32(text.length), ...new TextEncoder().encode(text)];
const failure = long('{"code":"forged","message":"","permanent":true,"public":true}');
const request = (method, ...params) => frame(FRAME.request, 1, METHODS.indexOf(method), ...params);
const publication = [...long('{"target":"other","delay":0}'), ...long("\0\0"), ...long("")];

const FORGERIES = {
  "a failure for a call that it does not hold": frame(FRAME.failure, 1, ...failure),
  "a failure of the wrong shape": frame(FRAME.failure, 0, ...long('{"code":7}')),
  "a result that ends early": frame(FRAME.result, 0, ...u32(99)),
  "a nested call for a call that it does not hold": request(
    "call",
    ...u32(1),
    ...u32(1000),
    ...publication,
  ),
  "a request that only a worker serves": request("load", ...long("{}")),
  "a start of calls that it never got": frame(FRAME.started, 50, ...u32(0), ...u32(0)),
  "an unknown kind": frame(200, 0),
  "an empty frame": u32(0),
  "a frame of 4 GB": u32(2 ** 32 - 1),
};

const failedItem = (payload) => [0, ...u32(payload.length), ...payload];
const outcomes = (...items) => frame(FRAME.result, 0, 0, items.length, ...items.flat());

/** Each is for the function that the host asks for a result of that kind. */
const RESULT_FORGERIES = [
  ["keys", "a key that is not text", frame(FRAME.result, 0, ...long('{"keys":{"order":7}}'))],
  ["batch", "too few outcomes of a batch", outcomes()],
  ["batch", "an item's failure of the wrong shape", outcomes(failedItem(long('{"code":7}')))],
];

// All connections share one `write`, and the next to use it is the worker's own socket.
const FORGE = `async (bytes) => {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  let shared = await Deno.connect(listener.addr);
  while (!Object.hasOwn(shared, "write")) shared = Object.getPrototypeOf(shared);
  const { write } = shared;
  shared.write = function () { return write.call(this, new Uint8Array(bytes)); };
}`;

const forgerScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/other.js": source(
        `async (input) => { console.log("holding"); while (!up()) await sleep(20); return input; }`,
        {},
        `const up = () => [...Deno.readDirSync("functions")].some(({ name }) => name === "_up");`,
      ),
      "functions/forger.js": source(FORGE),
      "functions/keys.js": `export const config = { orderBy: ${FORGE} };
        export default () => "ran";`,
      "functions/batch.js": source(`([bytes]) => (${FORGE})(bytes)`, {
        batch: { size: 1, wait: 1 },
      }),
    }),
  );
  const held = times(2, (n) => fixture.peer.call("other", `mine ${n}`));
  await fixture.host.logged({ message: "holding" }, 2);
  return { ...fixture, held };
}, async ({ held, project }) => {
  // The forgeries have reached no other function.
  project.write("functions/_up", "");
  assert.deepEqual((await held).map(({ text }) => text), ["mine 0", "mine 1"]);
});

const forgeries = Object.entries(FORGERIES).map((forgery) => ["forger", ...forgery]);

for (const [queue, name, bytes] of [...forgeries, ...RESULT_FORGERIES]) {
  Deno.test(`a worker that forges ${name} is killed`, async () => {
    const { peer } = await forgerScene();
    const { error, json } = await peer.call(queue, bytes);
    assert.equal(error, "crashed");
    assert.match(json.error.message, /broke the protocol/);
  });
}

// WARREN_TEST_KILLS=1000 is the long run, and prints the host's memory.
const KILLS = Number(Deno.env.get("WARREN_TEST_KILLS") ?? 60);

Deno.test(
  `${KILLS} worker kills leave the host's descriptors and children flat`,
  LINUX_ONLY,
  async () => {
    await using fixture = await scene({
      "functions/f.js": source(`(input) => input === "die" ? Deno.kill(Deno.pid, "SIGKILL") : 1`),
    });
    const { pid } = fixture.host;
    const descriptors = () => [...Deno.readDirSync(`/proc/${pid}/fd`)].length;
    const kill = async (count) => {
      for (let n = 0; n < count; n++) {
        assert.equal(
          (await fixture.peer.call("f", "die")).error,
          "crashed",
        );
      }
      await until("only the reaper to be left", () => childrenOf(pid).length === 1);
      if (!Deno.env.has("WARREN_TEST_KILLS")) return;
      const [memory] = Deno.readTextFileSync(`/proc/${pid}/status`).match(/RssAnon.*/);
      console.log(`${count} more kills: ${memory}, ${descriptors()} descriptors`);
    };
    await kill(5);
    const before = descriptors();
    for (let part = 0; part < 5; part++) await kill(KILLS / 5);
    await until(
      () => `${descriptors()} descriptors to be ${before}`,
      () => descriptors() <= before,
    );

    // As a cleaner of old temporary files would.
    const [reaper] = childrenOf(pid);
    const folder = Deno.readTextFileSync(`/proc/${reaper}/cmdline`).split("\0").at(-2);
    assert.deepEqual([...Deno.readDirSync(folder)], []);
    Deno.removeSync(folder);
    assert.equal((await fixture.peer.call("f", "live")).text, "1");
  },
);
