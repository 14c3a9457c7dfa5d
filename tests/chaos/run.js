import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startHost } from "../support/host.js";
import { peer } from "../support/peer.js";
import { project, WARREN } from "../support/project.js";
import { proxy } from "../support/proxy.js";
import { PATIENCE } from "../support/wait.js";
import { FAULTS, picker } from "./faults.js";
import { Ledger, TRACES } from "./ledger.js";
import { sender } from "./sender.js";

const BATCH = 100;

/** Else the broker waits three to six minutes to repeat a failed move out of a delay queue. */
export const CLUSTER = { advanced: { dead_letter_worker_publisher_confirm_timeout: 3000 } };

/** The arguments for a host that acks too early. */
export const ACKS_EARLY = WARREN.toSpliced(
  1,
  0,
  `--preload=${join(import.meta.dirname, "ack_early.js")}`,
);

/**
 * Sends `messages` through two hosts, while each of `faults` strikes once a round. A message is lost
 * if it has left no trace when none has come for `patience` milliseconds.
 */
export async function chaos(nodes, options) {
  const { messages, seed, rounds, faults = Object.keys(FAULTS), warren } = options;
  const { patience = PATIENCE, say = () => {} } = options;
  await using cleanup = new AsyncDisposableStack();
  const source = await Deno.readTextFile(join(import.meta.dirname, "job.js"));
  const files = cleanup.use(await project({ "functions/job.js": source }));
  const proxies = [];
  for (const node of nodes) proxies.push(cleanup.use(await proxy(node)));
  const start = async (index) => {
    const urls = proxies.map((_, n) => proxies[(n + index) % proxies.length].url);
    return cleanup.use(await startHost(files, urls.join(","), { warren }));
  };
  {
    await using setup = await peer(nodes.at(-1).url);
    for (const queue of ["results", "replies"]) {
      await setup.channel.assertQueue(queue, { arguments: { "x-queue-type": "quorum" } });
    }
  }
  const world = { nodes, proxies, start, hosts: [await start(0), await start(1)] };

  const pick = picker(seed);
  const schedule = Array.from({ length: rounds }, () => shuffled(faults, pick)).flat();
  const ledger = new Ledger();
  const publisher = cleanup.use(sender(nodes, ledger));
  let next = 0;
  const sendUpTo = async (end) => {
    while (next < end) {
      await publisher.send(Array.from({ length: Math.min(BATCH, end - next) }, () => next++));
    }
  };
  for (const [index, fault] of schedule.entries()) {
    const end = Math.round(messages * (index + 1) / schedule.length);
    await sendUpTo(Math.round(next + (end - next) * pick([0.3, 0.5, 0.7])));
    say(`${next} sent: ${fault}`);
    await Promise.all([FAULTS[fault](world, pick), sendUpTo(end)]);
    // Or the faults would all be over before the hosts had reached most messages.
    await publisher.backlogBelow(messages / schedule.length / 2);
  }

  await account(nodes[0], ledger, world.hosts, patience);
  return { ...ledger.report(), repeated: publisher.repeated, faults: schedule };
}

async function account(node, ledger, hosts, patience) {
  await using reader = await peer(node.url);
  let latest = Date.now();
  await reader.channel.prefetch(1000);
  for (const queue of TRACES) {
    await reader.channel.consume(queue, (message) => {
      latest = Date.now();
      ledger.trace(queue, message);
      reader.channel.ack(message);
    });
  }
  while (ledger.outstanding > 0 && Date.now() - latest < patience) await sleep(50);
  // Duplicates may still be on their way.
  while (Date.now() - latest < 2000) await sleep(50);
  await Promise.all(hosts.map((host) => host.stop()));
}

function shuffled(list, pick) {
  const left = [...list];
  return list.map(() => left.splice(left.indexOf(pick(left)), 1)[0]);
}
