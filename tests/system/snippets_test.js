// The snippets in docs/calling.md and the gateway's examples, against the examples that Warren ships.

import assert from "node:assert/strict";
import { join } from "node:path";
import { checkoutImports } from "../support/checkout_imports.js";
import { concurrentTests } from "../support/concurrent_tests.js";
import { nodeProjectWithClient } from "../support/npm_packages.js";
import { JAVA_CLASSPATH, need, onlyWith, PYTHON, run } from "../support/programs.js";
import { CHECKOUT } from "../support/project.js";
import { scene } from "../support/scene.js";
import { shared } from "../support/shared.js";

const PAGE = Deno.readTextFileSync(join(CHECKOUT, "docs/calling.md"));
const snippet = (title) =>
  new RegExp(`### ${title}\n.*?\`\`\`\\w+\n(.*?)\`\`\``, "s").exec(PAGE)[1];

const snippetScene = shared(async (use) => {
  await need("pika", "java-client", "jdk");
  const files = {
    ...checkoutImports(),
    "Call.java": snippet("Java"),
    "node/main.js": snippet("Node"),
  };
  const fixture = use(await scene(files, { args: ["--functions", join(CHECKOUT, "functions")] }));
  const { origin } = await fixture.host.logged({ event: "gateway" });
  const env = { AMQP_URL: fixture.vhost.url, no_proxy: "*" };
  const shell = (line) => run("sh", ["-c", line.replace("localhost:8080", origin)], { env });
  const fib = async (program, ...args) =>
    assert.equal(await run(program, args, { env }), "832040\n");
  return { ...fixture, origin, shell, fib };
});

concurrentTests({
  "the manual's Python caller works": async () => {
    const { fib } = await snippetScene();
    await fib(PYTHON, "-c", snippet("Python"));
  },
  "the manual's Java caller works": async () => {
    const { fib, project } = await snippetScene();
    await fib("java", "-cp", JAVA_CLASSPATH, project.path("Call.java"));
  },
  "the manual's Node caller works": async () => {
    const { fib, project } = await snippetScene();
    await fib("node", join(await nodeProjectWithClient(project, "node"), "main.js"));
  },
  "the manual's curl line works, and so does checkout with its two calls": async () => {
    const { origin, shell } = await snippetScene();
    assert.equal(await shell(snippet("curl")), /^# (.*)/m.exec(snippet("curl"))[1]);
    const response = await fetch(`${origin}/checkout`, {
      method: "POST",
      body: new Blob([`{"item":"x"}`], { type: "application/json" }),
    });
    assert.deepEqual([response.status, (await response.json()).error.code], [
      422,
      "unknown_item",
    ]);
  },
  "the example's order ships if it is paid in time, and is released if not": async () => {
    const { peer, host } = await snippetScene();
    await peer.send("orders.fulfil", {}, {
      headers: { "warren-run": "A", "warren-event": "paid" },
    });
    assert.equal((await peer.call("orders.fulfil", { id: "A" })).json.status, "shipped");
    assert.equal((await peer.call("orders.fulfil", { id: "B", payWithin: 50 })).error, "unpaid");
    await host.logged({ message: "Released B" });
    assert.deepEqual(host.find({ message: /Released A|Charged B/ }), []);
  },
  "the IP lookup answers, and refuses a bad address": async () => {
    const { origin, shell } = await snippetScene();
    const [line] = /curl .+/.exec(Deno.readTextFileSync(join(CHECKOUT, "functions/ip.ts")));
    assert.equal(JSON.parse(await shell(line)).network, "192.168.0.0/16");
    const response = await fetch(`${origin}/ip?address=192.168.1`);
    const { issues } = (await response.json()).error;
    assert.deepEqual([response.status, issues[0].path], [400, ["address"]]);
  },
}, onlyWith("java-client"));
