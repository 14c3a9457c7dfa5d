import { setTimeout as sleep } from "node:timers/promises";
import { tell } from "../../support/controls.js";
import { peer } from "../../support/peer.js";
import { until } from "../../support/wait.js";

/** Delay queues that are too long for any scenario's retries, so that they hold only wakes. */
const WAKE_QUEUES = [256, 512, 1024, 2048].map((ms) => `warren.delay.${ms}`);

function kill(pid) {
  try {
    Deno.kill(pid, "SIGKILL");
    return true;
  } catch {
    return false;
  }
}

/** Each does its harm and then mends it. `pick` chooses from a list, by the seed. */
export const FAULTS = {
  async worker({ hosts }, pick) {
    const host = pick(hosts);
    const inTurn = [host, ...hosts.filter((other) => other !== host)];
    await until("a worker", () => inTurn.some((each) => each.workers().filter(kill).length > 0));
  },
  /** For a short run, in which the step that has just begun may be on either host. */
  async workers({ hosts }) {
    await until("a worker", () => hosts.flatMap((host) => host.workers()).filter(kill).length > 0);
  },
  async host({ hosts, start }, pick) {
    const index = pick([0, 1]);
    await hosts[index].kill();
    hosts[index] = await start(index);
  },
  async node({ nodes, withOrderedIdle }, pick) {
    const node = pick(nodes);
    await node.kill();
    await sleep(pick([200, 1000, 2000]));
    // The broker itself can reorder a backlog at the moment that a dead node returns.
    await withOrderedIdle(node.start);
  },
  async database({ database }, pick) {
    await database.stop();
    // The longest outlasts the hosts' leases in the store.
    await sleep(pick([200, 1000, 7000]));
    await database.start();
  },
  async purge(world, pick) {
    await using client = await peer(pick(world.nodes).url);
    const purge = async (queue) => {
      const channel = (await client.connection.createChannel()).on("error", () => {});
      // A delay queue is made when it is first needed.
      const purged = await channel.purgeQueue(queue).catch((error) => {
        if (error.code !== 404) throw error;
      });
      if (purged) await channel.close();
      world.purged += purged?.messageCount ?? 0;
    };
    const before = world.purged;
    await until("a wake to purge", async () => {
      for (const queue of WAKE_QUEUES) await purge(queue);
      return world.purged > before;
    });
  },
  async cut({ proxies }, pick) {
    // What the freeze holds back is destroyed: publishes and acks, or deliveries and confirms.
    const direction = pick(["toBroker", "toClient"]);
    for (const proxy of proxies) proxy.freeze(direction);
    await sleep(pick([50, 200, 600]));
    for (const proxy of proxies) {
      proxy.cut();
      proxy.thaw();
    }
  },
  async alarm({ nodes }, pick) {
    const node = pick(nodes);
    await node.alarm(true);
    await sleep(pick([500, 1500]));
    await node.alarm(false);
  },
  async pause({ hosts, functions }, pick) {
    const paused = pick([[hosts[0]], [hosts[1]], hosts]);
    const all = (action) =>
      Promise.all(paused.flatMap((host) => functions.map((name) => tell(host, action, name))));
    // More often than the delivery limit allows a message to go back.
    for (let count = 0; count < 5; count++) {
      await all("pause");
      await sleep(pick([0, 50, 300]));
      await all("resume");
      await sleep(pick([20, 100, 200]));
    }
  },
  async edit(world) {
    const reloads = (host) => host.find({ function: world.functions[0], event: "reloaded" }).length;
    const before = world.hosts.map(reloads);
    world.files.write("functions/_edition.js", `export const edition = ${++world.edition};`);
    await until("the edit", () => world.hosts.every((host, n) => reloads(host) > before[n]));
  },
};

/** The same seed gives the same choices. */
export function picker(seed) {
  let state = seed >>> 0;
  return (list) => {
    state = Math.imul(state, 1664525) + 1013904223 >>> 0;
    return list[Math.floor(state / 2 ** 32 * list.length)];
  };
}
