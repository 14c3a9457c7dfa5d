import assert from "node:assert/strict";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const counting = (type) => `
  export const config = { queue: { type: "${type}" }, concurrency: 200 };
  export default async (text, { publish }) => {
    await new Promise((resolve) => setTimeout(resolve, text % 20));
    publish("${type}.out", text);
  };`;

Deno.test("SIGTERM under load loses nothing and repeats nothing", async () => {
  const types = ["classic", "quorum"];
  const files = Object.fromEntries(types.map((type) => [`functions/${type}.js`, counting(type)]));
  await using fixture = await scene(files, { start: false });
  const { peer } = fixture;
  const texts = Array.from({ length: 5000 }, (_, n) => `${n}`);
  const results = [];
  for (const type of types) {
    await peer.channel.assertQueue(type, { arguments: { "x-queue-type": type } });
    results.push(await peer.collect(`${type}.out`));
    await Promise.all(texts.map((text) => peer.send(type, text, { persistent: true })));
  }
  for (const share of [0.1, 0.3, 0.5, 1]) {
    const host = await fixture.startHost();
    await until("results", () => results.every(({ length }) => length >= share * texts.length));
    assert.equal((await host.stop()).code, 0);
    assert.deepEqual(host.find({ level: /warn|error/ }), []);
  }
  for (const [index, type] of types.entries()) {
    await peer.send(`${type}.out`, "end");
    await until("the end", () => results[index].at(-1).text === "end");
    assert.equal(await peer.depth(type), 0);
    assert.equal(results[index].length - 1, texts.length, `${type} had duplicates`);
    assert.equal(new Set(results[index].map(({ text }) => text)).size - 1, texts.length);
  }
});

const gatedScene = shared(async (use) => {
  const fixture = use(
    await scene({
      "functions/wait.js": `
      export const config = { http: "POST /wait" };
      export default async (gate, { log }) => {
        log.info("began");
        while (!await Deno.stat(new URL(gate, import.meta.url)).catch(() => false)) {
          await new Promise((resolve) => setTimeout(resolve, 10));
        }
        return "finished";
      };`,
      "functions/cold.js": `
      while (await Deno.stat(new URL("_cold", import.meta.url)).catch(() => false)) {
        await new Promise((resolve) => setTimeout(resolve, 10));
      }
      export default (_, { log }) => log.info("began");`,
    }, { start: false }),
  );
  const { peer } = fixture;
  const busy = async (options) => {
    const host = await fixture.startHost(options);
    await peer.send("wait", "_never");
    await host.logged({ message: "began" });
    return host;
  };
  const cameBack = async (queue) => {
    const { fields, headers } = await peer.take(queue);
    assert.deepEqual([fields.redelivered, headers], [true, {}]);
  };
  const hurried = ["--shutdown-timeout", "300ms"];
  return { ...fixture, busy, cameBack, hurried };
});

Deno.test("a host that is told to stop finishes what has begun, and hands back the rest uncharged", async () => {
  const { cameBack, peer, project, startHost } = await gatedScene();
  const host = await startHost({ args: ["--no-watch"] });
  const reply = peer.call("wait", "_go");
  await host.logged({ message: "began" });
  const workers = host.workers();
  project.write("functions/_cold", "");
  await peer.send("cold", "unstarted");
  await until("a worker that is loading", () => host.workers().some((n) => !workers.includes(n)));
  const exited = host.stop();
  await cameBack("cold");
  project.remove("functions/_cold");
  project.write("functions/_go", "");
  assert.equal((await reply).text, "finished");
  assert.equal((await exited).code, 0);
  assert.equal(await peer.depth("wait"), 0);
});

Deno.test("a host that is told to stop takes no other work while its gateway holds a request", async () => {
  const { peer, project, startHost } = await gatedScene();
  const host = await startHost();
  const { origin } = await host.logged({ event: "gateway" });
  const response = fetch(`${origin}/wait`, { method: "POST", body: "_answer" });
  await host.logged({ message: "began" });
  const exited = host.stop();
  await until("cold to stop", async () => !(await peer.channel.checkQueue("cold")).consumerCount);
  project.write("functions/_answer", "");
  assert.equal(await (await response).text(), "finished");
  assert.equal((await exited).code, 0);
});

Deno.test("a host that is told to stop gives up at the deadline, and charges no attempt", async () => {
  const { busy, cameBack, hurried } = await gatedScene();
  const host = await busy({ args: hurried });
  assert.equal((await host.stop()).code, 1);
  await cameBack("wait");
});

Deno.test("a host that is told to stop ends at once at a second signal", async () => {
  const { busy, cameBack } = await gatedScene();
  const host = await busy({ args: ["--shutdown-timeout", "1h"] });
  let status;
  host.exited.then((value) => status = value);
  // A signal right after the first is taken for its echo.
  await until("the end", () => status ?? void host.signal("SIGTERM"));
  assert.equal(status.code, 143);
  await cameBack("wait");
});

Deno.test("a host that is told to stop keeps its deadline when the broker is silent", async () => {
  const { busy, cameBack, hurried, vhost } = await gatedScene();
  await using network = await proxy(vhost);
  const host = await busy({ args: hurried, url: `${network.url}?heartbeat=0` });
  network.freeze();
  assert.equal((await host.stop()).code, 1);
  network.cut();
  await cameBack("wait");
});
