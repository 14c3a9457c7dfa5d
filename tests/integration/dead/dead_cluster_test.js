// Two people at the dashboards of two hosts, each connected to another node of a cluster.

import assert from "node:assert/strict";
import { cluster } from "../../support/cluster.js";
import { consumersOf, CONTROLLED, tell } from "../../support/controls.js";
import { askApi } from "../../support/dashboard.js";
import { source, times } from "../../support/function_source.js";
import { startHost } from "../../support/host.js";
import { peer as connectPeer } from "../../support/peer.js";
import { project } from "../../support/project.js";
import { shared } from "../../support/shared.js";
import { until } from "../../support/wait.js";

const job = (type) => source("(n, { publish }) => publish('replayed', n)", { queue: { type } });

const twoHosts = shared(async (use) => {
  const { nodes } = use(await cluster());
  const files = { "functions/classic.js": job("classic"), "functions/quorum.js": job("quorum") };
  const folder = use(await project(files));
  const hosts = [];
  for (const { url } of nodes.slice(0, 2)) {
    hosts.push(use(await startHost(folder, url, { env: CONTROLLED })));
  }
  const peer = use(await connectPeer(nodes[2].url));
  return { hosts, peer, replayed: await peer.collect("replayed") };
});

for (const name of ["classic", "quorum"]) {
  Deno.test(`on a cluster, two people act on a ${name} queue's dead letters at once`, async () => {
    const { hosts: [one, other], peer, replayed } = await twoHosts();
    replayed.length = 0;
    const list = (host, text = "") => askApi(host, `dead?name=${name}&text=${text}`);
    const act = async (host, verb, { at }) =>
      (await askApi(host, `dead/${verb}?name=${name}`, { listed: { at } })).count;
    const kinds = ["replay", "purge", "replay purge", "keep"];
    await times(400, (n) => peer.send(`${name}.dead`, `${kinds[n % 4]} ${n}`));

    const [toReplay, toPurge] = await Promise.all([list(one, "replay"), list(other, "purge")]);
    for (const { total, matching } of [toReplay, toPurge]) {
      assert.deepEqual([total, matching], [400, 200]);
    }
    const [replays, purges, ...meanwhile] = await Promise.all([
      act(one, "replay", toReplay),
      act(other, "purge", toPurge),
      list(one, "keep"),
      list(other, "keep"),
    ]);
    // The hundred that both chose went to whoever came first.
    assert.deepEqual([replays, purges].sort(), [100, 200]);
    assert.deepEqual(meanwhile.map(({ matching }) => matching), [100, 100]);
    await until("the replayed to run", () => replayed.length >= replays);
    const left = await list(other, "keep");
    assert.deepEqual([left.total, left.matching], [100, 100]);
    assert.equal(new Set(replayed.map(({ text }) => text)).size, replayed.length);
    assert.deepEqual(replayed.map(({ text }) => text.split(" ")[0]), Array(replays).fill("replay"));
  });
}

Deno.test("on a cluster, each dashboard shows and pauses both hosts", async () => {
  const { hosts: [one, other], peer } = await twoHosts();
  const shows = (host, state) =>
    until(`both hosts to be ${state}`, async () => {
      const { instances } = (await askApi(host, "overview")).functions[1];
      return instances.filter((instance) => instance.state === state).length === 2;
    });
  await shows(one, "serving");
  await tell(one, "pause", "quorum");
  await shows(other, "paused");
  await consumersOf(peer, "quorum", 0);
  await tell(other, "resume", "quorum");
  await consumersOf(peer, "quorum", 2);
});
