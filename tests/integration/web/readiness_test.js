import assert from "node:assert/strict";
import { projectToken } from "../../../host/web/admin/token.ts";
import { privateBroker } from "../../support/broker.js";
import { source, times } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { peer as connect } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

/** A port that is taken, and as a broker never answers. The admin server needs none. */
function silentPort() {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const { port } = listener.addr;
  return { port, url: `amqp://127.0.0.1:${port}`, [Symbol.dispose]: () => listener.close() };
}

const GATED = `async (_, { log }) => {
  log.info("began");
  while (!await Deno.stat("functions/_open").catch(() => false)) await sleep(10);
}`;

Deno.test("/readyz follows a host from its start, through trouble, to its end", async () => {
  await using broker = await privateBroker();
  await using network = await proxy(broker);
  await using files = await project({
    "functions/echo.js": source("(input) => input"),
    "functions/gated.js": source(GATED),
    "functions/broken.js": "export default (",
  });
  network.refuse();
  await using host = await startHost(files, network.url, { ready: false });
  await using peer = await connect(broker.url);
  const origin = await host.admin();
  const text = async (path) => await (await fetch(origin + path)).text();
  const becomes = (status, code) =>
    until(status, async () => {
      const response = await fetch(`${origin}/readyz`);
      const body = await response.json();
      if (body.status !== status) return;
      assert.equal(response.status, code);
      assert.equal(await text("/healthz"), '{"status":"alive"}');
      return body;
    });

  // Is 503 until the broker is reached, while /healthz answers.
  await becomes("disconnected", 503);
  assert.match(await text("/metrics"), /^warren_broker_connected 0$/m);

  // Is 200 though one function is broken, and gives each one's state.
  network.accept();
  const { functions } = await becomes("ready", 200);
  assert.deepEqual(functions, { echo: "serving", gated: "serving", broken: "broken" });

  // Is 503 while the connection is lost.
  network.refuse();
  network.cut();
  await becomes("disconnected", 503);
  network.accept();
  await becomes("ready", 200);

  // Is 503 while the broker blocks publishes.
  const reply = peer.call("gated");
  await host.logged({ message: "began" });
  await broker.alarm(true);
  files.write("functions/_open", "");
  await becomes("blocked", 503);
  assert.match(await text("/metrics"), /^warren_broker_blocked 1$/m);
  await broker.alarm(false);
  await Promise.all([reply, becomes("ready", 200)]);

  // Is 503 while the host drains.
  files.remove("functions/_open");
  await peer.send("gated");
  await host.logged({ message: "began" }, 2);
  const stopped = host.stop();
  await becomes("draining", 503);
  files.write("functions/_open", "");
  assert.equal((await stopped).code, 0);
});

const takenPort = shared(async (use) => {
  const taken = use(silentPort());
  const env = { WARREN_ADMIN_PORT: `${taken.port}`, AMQP_URL: taken.url };
  const files = use(await project());
  return { taken, env, files };
});

Deno.test("an admin port that was set and is in use ends start, with the setting to change", async () => {
  const { env, files } = await takenPort();
  const { code, stderr } = await files.run(["start"], { env });
  assert.equal(code, 1);
  assert.match(stderr, /that port is in use\. Set WARREN_ADMIN_PORT/);
});

Deno.test("an admin port that was set and is in use makes dev take a later one", async () => {
  const { env, files, taken } = await takenPort();
  await using host = await startHost(files, taken.url, { command: "dev", env, ready: false });
  assert.ok(Number(new URL(await host.admin()).port) > taken.port);
  await host.logged({ message: /is in use, so the admin server takes/ });
});

Deno.test("two hosts on one machine need no setting for their admin ports", async () => {
  using silent = silentPort();
  await using files = await project();
  const options = { env: { WARREN_ADMIN_PORT: undefined }, ready: false };
  await using one = await startHost(files, silent.url, options);
  await using other = await startHost(files, silent.url, options);
  const origins = [await one.admin(), await other.admin()];
  for (const origin of origins) assert.match(origin, /^http:\/\/127\.0\.0\.1:70[7-9]\d$/);
  assert.notEqual(...origins);
});

Deno.test("hosts that start together share one private token, which is kept", async () => {
  await using files = await project();
  const tokens = [
    ...await times(8, () => projectToken(files.root)),
    await projectToken(files.root),
  ];
  assert.equal(new Set(tokens).size, 1);
  assert.match(tokens[0], /^[\w-]{32}$/);
  assert.equal(Deno.statSync(files.path(".warren/token")).mode & 0o777, 0o600);
});

Deno.test("a host that cannot keep its token says so, and runs", async () => {
  // Permissions would not stop root. A file in the folder's place stops anyone.
  await using files = await project({ ".warren": "" });
  using silent = silentPort();
  await using host = await startHost(files, silent.url, { ready: false });
  await host.logged({ level: "warn", message: /Cannot keep .* Set WARREN_TOKEN/ });
  const response = await fetch(`${await host.admin()}/api/overview`);
  assert.equal(response.status, 401);
  await response.body.cancel();
});
