import assert from "node:assert/strict";
import { setPaused } from "../../../host/broker/fleet/pause_marker.ts";
import { cluster } from "../../support/cluster.js";
import { consumersOf, CONTROLLED, tell } from "../../support/controls.js";
import { observer, statusOf, succeed } from "../../support/fleet.js";
import { source, times } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { peer } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { scene } from "../../support/scene.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const logs = (config) => source("(_, { log }) => void log.info('ran')", config);
const runsOn = (hosts, name) =>
  hosts.flatMap((host) => host.find({ message: "ran", function: name })).length;
const all = (watcher, name, ...states) =>
  until(`${name} to be ${states}`, async () => `${await watcher.states(name)}` === `${states}`);

const NAMES = ["plain", "raced", "lost", "moved", "offline"];

const twoHosts = shared(async (use) => {
  const fixture = use(
    await scene({
      ...Object.fromEntries(NAMES.map((name) => [`functions/${name}.js`, logs()])),
      "functions/caller.js": source("(_, { call }) => call('offline', 1, { timeout: '1s' })"),
    }, { env: CONTROLLED }),
  );
  const network = use(await proxy(fixture.vhost));
  const hosts = [fixture.host, await fixture.startHost({ url: network.url, env: CONTROLLED })];
  return { ...fixture, network, hosts, watcher: use(await observer(fixture.vhost.url)) };
});

Deno.test("a pause has stopped both hosts when the command ends", async () => {
  const { peer, project, vhost, hosts } = await twoHosts();
  assert.equal(await succeed(project, vhost.url, "pause", "plain"), "Paused plain on 2 hosts.\n");
  await times(50, () => peer.send("plain"));
  const { functions } = await statusOf(project, vhost.url);
  const { state, waiting } = functions.find(({ name }) => name === "plain");
  assert.deepEqual([state, waiting, runsOn(hosts, "plain")], ["paused", 50, 0]);
  await tell(hosts[1], "resume", "plain");
  await until("the backlog to run", () => runsOn(hosts, "plain") === 50);
  await consumersOf(peer, "plain", 2);
});

Deno.test("a pause and a resume that race end the same on both hosts", async () => {
  const { hosts, watcher } = await twoHosts();
  for (let round = 0; round < 10; round++) {
    await Promise.all([
      tell(hosts[round % 2], "pause", "raced"),
      tell(hosts[1 - round % 2], "resume", "raced"),
    ]);
    const paused = (await watcher.states("raced")).filter((state) => state === "paused");
    assert.notEqual(paused.length, 1);
  }
});

Deno.test("a pause and a resume reach hosts that have missed their notices", async () => {
  const { watcher, vhost } = await twoHosts();
  const session = await watcher.broker.session();
  await setPaused(session, "lost", true);
  // Only a host that starts now reads the marker. The others hear of it from that one.
  await using files = await project({ "functions/lost.js": logs() });
  await using third = await startHost(files, vhost.url);
  await all(watcher, "lost", "paused", "paused", "paused");
  await third.stop();
  await setPaused(session, "lost", false);
  await all(watcher, "lost", "serving", "serving");
});

Deno.test("pause refuses a name that is no function and no queue", async () => {
  const { code, stderr } = await (await twoHosts()).warren("pause", "plian");
  assert.deepEqual([code, /Did you mean "plain"/.test(stderr)], [1, true]);
});

Deno.test("a pause outlives the file, and follows an edit to another queue", async () => {
  const { peer, project, vhost, hosts, watcher } = await twoHosts();
  await tell(hosts[0], "pause", "moved");
  await peer.send("moved");
  project.remove("functions/moved.js");
  await all(watcher, "moved");
  project.write("functions/moved.js", logs());
  await all(watcher, "moved", "paused", "paused");
  project.write("functions/moved.js", logs({ queue: "elsewhere" }));
  await until("the pause of the new queue", async () => {
    const exchanges = await vhost.api("GET", `/exchanges/${vhost.name}?disable_stats=true`);
    return exchanges.some(({ name }) => name === "warren.paused.elsewhere");
  });
  assert.deepEqual(await watcher.states("moved"), ["paused", "paused"]);
  assert.deepEqual([await peer.depth("moved"), runsOn(hosts, "moved")], [1, 0]);
});

Deno.test("a pause holds on a host that was disconnected, for its own calls too", async () => {
  await using fixture = await twoHosts.take();
  const { peer, network, hosts, watcher } = fixture;
  await hosts[0].stop();
  network.refuse();
  network.cut();
  await setPaused(await watcher.broker.session(), "offline", true);
  await peer.send("offline");
  const reply = peer.call("caller");
  network.accept();
  assert.ok((await reply).error);
  assert.deepEqual([await watcher.states("offline"), runsOn(hosts, "offline")], [["paused"], 0]);
});

Deno.test("on a cluster, a pause outlives hosts, nodes, policies and an alarm", async () => {
  await using nodes = await cluster();
  const [one, two, three] = nodes.nodes;
  await using files = await project({ "functions/job.js": logs({ queue: { type: "quorum" } }) });
  await using cleanup = new AsyncDisposableStack();
  const startOn = async ({ url }) => cleanup.use(await startHost(files, url));
  const policy = { expires: 1000, "message-ttl": 1000, "max-length": 1 };
  const hosts = [await startOn(one), await startOn(two)];
  await one.ctl("set_policy", "strict", "^warren\\.(?!due)", JSON.stringify(policy));

  assert.equal(await succeed(files, three.url, "pause", "job"), "Paused job on 2 hosts.\n");
  {
    await using client = await peer(three.url);
    await times(5, () => client.send("job", "", { persistent: true }));
  }
  await Promise.all(hosts.map((host) => host.kill()));
  const idle = await statusOf(files, three.url);
  assert.deepEqual([idle.hosts, idle.functions[0].state], [[], "paused"]);
  await Promise.all(nodes.nodes.map((node) => node.kill()));
  await Promise.all(nodes.nodes.map((node) => node.start()));

  hosts.push(...await Promise.all([startOn(two), startOn(three)]));
  const { hosts: running, functions: [job] } = await statusOf(files, one.url);
  assert.deepEqual([running.length, job.state, job.waiting], [2, "paused", 5]);
  assert.equal(runsOn(hosts, "job"), 0);

  // Resuming a consumer may be the very thing that ends an alarm.
  await one.alarm(true);
  assert.match(await succeed(files, one.url, "resume", "job"), /^Resumed job/);
  await until("the backlog to run", () => runsOn(hosts, "job") === 5);
});
