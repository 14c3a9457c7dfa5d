import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CONTROLLED } from "../../support/controls.js";
import { startHost } from "../../support/host.js";
import { peer } from "../../support/peer.js";
import { project, WARREN } from "../../support/project.js";
import { proxy } from "../../support/proxy.js";
import { until, WAIT_LIMIT } from "../../support/wait.js";
import { FAULTS, picker } from "./faults.js";
import { Ledger, TRACES } from "./ledger.js";
import { FUNCTIONS, KEY_SPAN } from "./messages.js";
import { electNewLeaders, queueStates } from "./quorum_queues.js";
import { reader, readSequence } from "./reader.js";
import { sender } from "./sender.js";

/** The sender waits while more messages than this are ready in the broker. */
const MAX_BACKLOG = 5000;

/** The run is given up after this many milliseconds with no new trace and no new step. */
const STALL = 2 * WAIT_LIMIT;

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
 * if it has left no trace when none has come for `patience` milliseconds. If the run cannot go on or
 * a host ends badly, the report says why in `trouble`. `held` tells of messages that were still
 * missing before every queue was given a new leader.
 */
export async function chaos(nodes, options) {
  const { messages, seed, rounds, faults = Object.keys(FAULTS), warren } = options;
  const { patience = WAIT_LIMIT, say = () => {} } = options;
  await using cleanup = new AsyncDisposableStack();
  const world = await buildWorld(nodes, warren, cleanup);
  const ended = new AbortController();
  const { signal } = ended;
  const ledger = new Ledger();
  const traces = cleanup.use(reader(nodes, ledger, signal));
  const publisher = cleanup.use(sender(nodes, ledger, signal));
  cleanup.defer(() => ended.abort());

  const pick = picker(seed);
  const schedule = Array.from({ length: rounds }, () => shuffled(faults, pick)).flat();
  const feed = feeder(publisher, ledger, messages / schedule.length, signal);
  world.withOrderedIdle = feed.withOrderedIdle;

  const struck = [];
  let step;
  const begin = (name) => step = { name, since: Date.now() };
  let held;
  const awaitTraces = async () => {
    const { since } = begin("the wait for the last traces");
    const silence = () => Date.now() - Math.max(since, ledger.progressed);
    while (ledger.outstanding() > 0 && silence() < patience) await sleep(50, undefined, { signal });
  };
  const evidence = async () =>
    [
      nodes.length > 1 ? await queueStates(nodes) : "",
      `Silent nodes left by the sender: ${publisher.silences}, by the reader: ${traces.silences}`,
      ...world.hosts.map(lastWords),
    ].join("\n\n");
  const play = async () => {
    for (const [index, fault] of schedule.entries()) {
      const end = Math.round(messages * (index + 1) / schedule.length);
      begin(`sending, after ${struck.length} faults`);
      await feed.upTo(Math.round(feed.sent + (end - feed.sent) * pick([0.3, 0.5, 0.7])));
      say(`${feed.sent} sent: ${fault}`);
      begin(`the fault "${fault}"`);
      struck.push(fault);
      await Promise.all([FAULTS[fault](world, pick), feed.upTo(end)]);
    }
    await awaitTraces();
    if (ledger.outstanding() > 0 && nodes.length > 1) {
      held = { count: ledger.outstanding(), evidence: await evidence() };
      await electNewLeaders(nodes);
      await awaitTraces();
    }
    // Duplicates may still be on their way.
    await sleep(2000, undefined, { signal });
    begin("the hosts' shutdown");
    await Promise.all(world.hosts.map(async (host) => {
      const { code } = await host.stop();
      if (code !== 0) throw new Error(`A host exited with ${code}`);
    }));
  };
  const watch = async () => {
    while (Date.now() - Math.max(step.since, ledger.progressed) < STALL) {
      await sleep(500, undefined, { signal });
    }
    throw new Error(`No message has left a trace for ${STALL / 1000} s`);
  };
  const troubleIn = (work) =>
    Promise.race([work, watch()]).then(
      () => undefined,
      async ({ message }) => `In ${step.name}: ${message}\n\n${await evidence()}`,
    );

  const inPlay = await troubleIn(play());
  begin("reading the ordered results");
  const inReading = await troubleIn(readSequence(nodes, ledger, signal));
  const trouble = inPlay ?? inReading;
  return { ...ledger.report(), repeated: publisher.repeated, faults: struck, held, trouble };
}

/** Two hosts, each of which reaches every node through a proxy. */
async function buildWorld(nodes, warren, cleanup) {
  const files = cleanup.use(await project());
  const folder = join(import.meta.dirname, "functions");
  for (const { name } of Deno.readDirSync(folder)) {
    files.write(`functions/${name}`, Deno.readFileSync(join(folder, name)));
  }
  const proxies = [];
  for (const node of nodes) proxies.push(cleanup.use(await proxy(node)));
  const start = async (index) => {
    const urls = proxies.map((_, n) => proxies[(n + index) % proxies.length].url);
    return cleanup.use(await startHost(files, urls.join(","), { warren, env: CONTROLLED }));
  };
  await using setup = await peer(nodes.at(-1).url);
  for (const queue of ["results", "replies", "sequence"]) {
    await setup.channel.assertQueue(queue, { arguments: { "x-queue-type": "quorum" } });
  }
  return { nodes, proxies, files, edition: 0, start, hosts: [await start(0), await start(1)] };
}

/** Sends the messages in order, one batch at a time. `stretch` of them are sent for each fault. */
function feeder(publisher, ledger, stretch, signal) {
  const batch = Math.min(KEY_SPAN, Math.max(100, Math.round(stretch / 10)));
  // Or the faults would all be over before the hosts had reached most messages.
  const most = Math.min(MAX_BACKLOG, stretch / 2);
  const isAhead = async () =>
    ledger.outstanding() > most && await publisher.backlog([...FUNCTIONS, ...TRACES]) > most;
  let [held, sending] = [false, false];

  const fixture = {
    sent: 0,
    async upTo(end) {
      while (fixture.sent < end) {
        while (await isAhead() || held) await sleep(100, undefined, { signal });
        sending = true;
        const length = Math.min(batch, end - fixture.sent);
        await publisher.send(Array.from({ length }, () => fixture.sent++));
        sending = false;
      }
    },
    /** Sends nothing until the ordered function has caught up and `work` has then been done. */
    async withOrderedIdle(work) {
      held = true;
      // What never catches up is reported as lost.
      await until("no backlog", () => !sending && ledger.outstanding(["ordered"]) === 0)
        .catch(() => {});
      await work();
      held = false;
    },
  };
  return fixture;
}

/** The end of a host's log, without the failures that are meant. */
function lastWords(host) {
  const unusual = host.records.filter(({ message }) => !/Not yet|doomed/.test(message));
  const lines = unusual.slice(-15).map((record) => `  ${record.function ?? ""} ${record.message}`);
  return [`Host ${host.pid}:`, ...lines].join("\n");
}

function shuffled(list, pick) {
  const left = [...list];
  return list.map(() => left.splice(left.indexOf(pick(left)), 1)[0]);
}
