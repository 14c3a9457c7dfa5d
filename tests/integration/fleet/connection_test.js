import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { privateBroker } from "../../support/broker.js";
import { observer } from "../../support/fleet.js";
import { source } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { peer as connect } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { until } from "../../support/wait.js";

const CONNECTION_BLOCKED = 0x000a_003c;
/** A connection.close with the code 320 and no text. */
const CONNECTION_FORCED = Buffer.from("000a003201400000000000", "hex");

Deno.test("under an alarm, a host that publishes nothing is ready, calls itself and stops", async () => {
  await using broker = await privateBroker();
  await using files = await project({
    "functions/outer.js": source("async (_, { call, log }) => log.info(await call('inner'))", {
      routingKey: "key",
    }),
    "functions/inner.js": source("() => 'called'"),
  });
  await using peer = await connect(broker.url);
  await peer.channel.assertQueue("outer");
  await peer.send("outer");
  await broker.alarm(true);
  let blocked = 0;
  const intercept = () => ({ payload }) => {
    if (payload.readUInt32BE(0) === CONNECTION_BLOCKED) blocked++;
  };
  await using network = await proxy(broker, { intercept });
  await using host = await startHost(files, network.url);
  await until("its heartbeat to be blocked", () => blocked);
  const response = await fetch(`${await host.admin()}/readyz`);
  assert.equal((await response.json()).status, "ready");
  await host.logged({ message: "called" });
  assert.deepEqual([(await host.stop()).code, blocked], [0, 1]);
  assert.deepEqual(host.find({ level: /warn|error/ }), []);
});

Deno.test("a host serves on while its fleet connection is lost and refused, and rejoins", async () => {
  const echo = (routingKey) => source("(text) => text", { routingKey });
  await using fixture = await scene({ "functions/echo.js": echo("old") }, { start: false });
  const { vhost, peer } = fixture;
  let close;
  const intercept = (inject) => ({ payload }) => {
    if (!payload.includes("(fleet)")) return;
    close = () => inject({ direction: "toClient", channel: 0, payload: CONNECTION_FORCED });
  };
  await using network = await proxy(vhost, { intercept });
  await using host = await startHost(fixture.project, network.url);
  network.refuse();
  close();
  await host.logged({ event: "fleet_unavailable" });
  assert.equal((await peer.call("echo", "still")).text, "still");
  // It cannot ask whether another host needs the old binding.
  fixture.project.write("functions/echo.js", echo("new"));
  await host.logged({ event: "reloaded" });
  assert.equal((await peer.call(["warren", "old"], "bound")).text, "bound");
  assert.deepEqual(host.find({ event: "binding_removed" }), []);
  network.accept();
  await host.logged({ event: "binding_removed", key: "old" });
  await using watcher = await observer(vhost.url);
  await until("it to answer", async () => `${await watcher.states("echo")}` === "serving");
  assert.equal(host.find({ message: /^Connected/ }).length, 1);
});

Deno.test("the fleet's connection gives way to a declaration that needs one", async () => {
  await using fixture = await scene({ "functions/echo.js": source("() => 1") }, { start: false });
  const { vhost, peer, project } = fixture;
  // The peer's, and three for the host.
  await vhost.api("PUT", `/vhost-limits/${vhost.name}/max-connections`, { value: 4 });
  const host = await fixture.startHost();
  await until("the host to have its queue", async () => {
    return (await vhost.bindings()).some(({ source }) => source === "warren.fleet");
  });
  project.write("functions/unusual.js", source("() => 2", { queue: { arguments: { "x-a": 1 } } }));
  await host.logged({ function: "unusual", message: /connection limit/ });
  await until("its queue", async () => {
    const queues = await vhost.api("GET", `/queues/${vhost.name}?disable_stats=true`);
    return queues.some(({ name }) => name === "unusual");
  });
  assert.equal((await peer.call("unusual")).text, "2");
});
