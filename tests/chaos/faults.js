import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/wait.js";

/** Each does its harm and then mends it. `pick` chooses from a list, by the seed. */
export const FAULTS = {
  async worker({ hosts }, pick) {
    const host = pick(hosts);
    const kill = (pid) => {
      try {
        Deno.kill(pid, "SIGKILL");
        return true;
      } catch {
        return false;
      }
    };
    const inTurn = [host, ...hosts.filter((other) => other !== host)];
    await until("a worker", () => inTurn.some((each) => each.workers().filter(kill).length > 0));
  },
  async host({ hosts, start }, pick) {
    const index = pick([0, 1]);
    await hosts[index].kill();
    hosts[index] = await start(index);
  },
  async node({ nodes }, pick) {
    const node = pick(nodes);
    await node.kill();
    await sleep(pick([200, 1000, 2000]));
    await node.start();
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
};

/** The same seed gives the same choices. */
export function picker(seed) {
  let state = seed >>> 0;
  return (list) => {
    state = Math.imul(state, 1664525) + 1013904223 >>> 0;
    return list[Math.floor(state / 2 ** 32 * list.length)];
  };
}
