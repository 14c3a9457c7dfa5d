import assert from "node:assert/strict";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { concurrentTests } from "../../support/concurrent_tests.js";
import { attachDebugger } from "../../support/debugger.js";
import { project } from "../../support/project.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";

/** The types make the lines of the TypeScript differ from those that V8 runs. */
const price = (factor) =>
  `interface Order {
  cents: number;
  how?: string;
}
export const config = { timeout: "1s", idle: 0, group: "shop" };
export const onStop = () => console.log("stopped ${factor}");

export default async (order: Order, ctx: { deadline: number; attempt: number }) => {
  if (order.how === "loop") while (true);
  if (order.how === "wait") await new Promise(() => {});
  const total: number = order.cents * ${factor};
  await new Promise((resolve) => setTimeout(resolve, 50));
  if (order.how === "throw") throw new Error("refused");
  return { total, attempt: ctx.attempt, inTime: ctx.deadline > Date.now() };
};`;
const [BEFORE_AWAIT, AFTER_AWAIT] = [11, 13];

/** Past the function's timeout, and the second that the host then allows a blocked worker. */
const PAST_TIMEOUT = 2500;

async function inspected() {
  const fixture = await scene({
    "functions/price.ts": price(2),
    "functions/neighbour.ts": `export const config = { group: "shop", timeout: "1s" };
      export default () => Deno.pid;`,
    "functions/connects.js": `export default (address) =>
      Deno.connect(address).then((socket) => socket.close(), (error) => error.name);`,
  }, {
    command: "dev",
    args: ["--inspect", "price", "--inspect-port", "0", "--log-format", "json"],
  });
  const url = new URL((await fixture.host.logged({ event: "inspect" })).url);
  return { ...fixture, url, attach: () => attachDebugger(Number(url.port)) };
}

concurrentTests({
  "time at a breakpoint costs no timeout, and timeouts hold while the code runs": async () => {
    await using fixture = await inspected();
    const { peer, host, attach } = fixture;
    await using session = await attach();
    const pid = (await peer.call("neighbour")).json;
    await session.breakAt("price.ts", BEFORE_AWAIT);
    await session.breakAt("price.ts", AFTER_AWAIT);
    const reply = peer.call("price", { cents: 21 });
    assert.equal((await session.paused()).line, BEFORE_AWAIT);
    const neighbour = peer.call("neighbour");
    await sleep(PAST_TIMEOUT);
    await session.resume();
    const { line, read } = await session.paused();
    assert.deepEqual([line, await read("total")], [AFTER_AWAIT, 42]);
    await sleep(PAST_TIMEOUT);
    await session.resume();
    assert.deepEqual((await reply).json, { total: 42, attempt: 1, inTime: true });
    assert.equal((await neighbour).json, pid);

    // A debugger that gives up at a breakpoint must not leave the limits off.
    const thrown = peer.call("price", { cents: 1, how: "throw" });
    await session.paused();
    await sleep(1200);
    await session.client.Debugger.disable();
    assert.equal((await thrown).error, "failed");
    assert.deepEqual(host.find({ message: /A worker ended|Debugger|chrome:/ }), []);
    assert.equal((await peer.call("price", { how: "loop" })).error, "timeout");
    await session.detached;

    await using _again = await attach();
    assert.equal((await peer.call("price", { how: "wait" })).error, "timeout");
  },

  "the port outlasts an edit at a breakpoint, and a stop lets the paused call finish": async () => {
    await using fixture = await inspected();
    const { peer, host, project, url, attach } = fixture;
    await using first = await attach();
    await first.breakAt("price.ts", BEFORE_AWAIT);
    const old = peer.call("price", { cents: 1 });
    await first.paused();
    project.write("functions/price.ts", price(3));
    await until("a new worker", async () => {
      const [{ id }] = await (await fetch(`http://${url.host}/json`)).json();
      return id !== first.target.id;
    });
    await first.resume();
    assert.equal((await old).json.total, 2);
    await first.detached;
    await host.logged({ message: "stopped 2" });

    await using second = await attach();
    assert.equal(second.target.webSocketDebuggerUrl, url.href);
    await second.breakAt("price.ts", BEFORE_AWAIT);
    const reply = peer.call("price", { cents: 1 });
    await second.paused();
    const stopped = host.stop();
    assert.equal((await reply).json.total, 3);
    assert.equal((await stopped).code, 0);
    assert.deepEqual(host.find({ event: "hook_failed" }), []);
  },

  "the port is on loopback, refuses web pages and functions, and is not shared in silence":
    async () => {
      await using fixture = await inspected();
      const { url } = fixture;
      assert.equal(url.hostname, "127.0.0.1");
      const statusOf = (path, headers) =>
        new Promise((resolve, reject) =>
          get(`http://${url.host}${path}`, { headers, agent: false }, (response) => {
            resolve(response.resume().statusCode);
          }).on("error", reject)
        );
      assert.equal(await statusOf("/json"), 200);
      assert.equal(await statusOf("/json", { host: `rebound.example:${url.port}` }), 403);
      assert.equal(await statusOf("/ws/guess", { upgrade: "websocket" }), 404);
      for (const hostname of ["127.0.0.1", "localhost", "0.0.0.0"]) {
        const { json } = await fixture.peer.call("connects", { hostname, port: Number(url.port) });
        assert.equal(json, "NotCapable", hostname);
      }
      const second = await fixture.warren("dev", "--inspect", "price", "--inspect-port", url.port);
      assert.match(second.stderr, /port \d+ is in use\. Name another with --inspect-port/);
    },

  "--inspect of no function is refused": async () => {
    await using files = await project({ "functions/price.ts": price(2) });
    const { code, stderr } = await files.run(["dev", "--inspect", "prize"]);
    assert.match(stderr, /"prize", which is no function\. Did you mean "price"\?/);
    assert.notEqual(code, 0);
  },
});
