import { setTimeout as sleep } from "node:timers/promises";
import { WAIT_LIMIT } from "../../support/wait.js";
import { FAULTS, picker } from "./faults.js";
import { feeder } from "./feeder.js";
import { electNewLeaders, queueStates } from "./quorum_queues.js";
import { reader } from "./reader.js";
import { sender } from "./sender.js";
import { buildWorld } from "./world.js";

/** The run is given up after this many milliseconds with no new trace and no new step. */
const STALL = 2 * WAIT_LIMIT;

/** Else the broker waits three to six minutes to repeat a failed move out of a delay queue. */
export const CLUSTER = { advanced: { dead_letter_worker_publisher_confirm_timeout: 3000 } };

/**
 * @typedef {object} Scenario
 * @property {number} count How many numbers are sent.
 * @property {(n: number) => object[]} messagesOf What is sent for a number.
 * @property {import("./ledger.js").Ledger} ledger
 * @property {string} folder Where its functions/ is.
 * @property {string[]} functions Their names.
 * @property {string[]} queues Queues to declare for them to publish to.
 * @property {string[]} traces The queues that the reader follows.
 * @property {string[]} faults
 * @property {(world: object, signal: AbortSignal) => Promise<object | void>} audit Runs once the hosts
 *   have stopped. It tells the ledger what else is wrong, and gives more figures for the report.
 * @property {string} [schema] With this SQL, the run has a PostgreSQL, which is also the hosts' store.
 * @property {object} [env] Variables for the functions.
 * @property {string[]} [warren] The arguments after `deno` that run a host.
 * @property {object[]} [followUps] Messages that the ledger adds in answer to traces, to be sent.
 * @property {string[]} [ordered] Functions whose messages must keep their order.
 * @property {number} [largestBatch] The most numbers that may be unconfirmed at once.
 */

/**
 * Plays a scenario on two hosts, while each of `faults` strikes once a round. A message is lost
 * if it has left no trace when none has come for `patience` milliseconds. If the run cannot go on or
 * a host ends badly, the report says why in `trouble`. `held` tells of messages that were still
 * missing before every queue was given a new leader.
 */
export async function chaos(nodes, scenario, options) {
  const { count, ledger, followUps = [] } = scenario;
  const { seed, rounds, faults = scenario.faults } = options;
  const { patience = WAIT_LIMIT, say = () => {} } = options;
  await using cleanup = new AsyncDisposableStack();
  const world = await buildWorld(nodes, scenario, cleanup);
  const ended = new AbortController();
  const { signal } = ended;
  const traces = cleanup.use(reader(nodes, scenario, signal));
  const publisher = cleanup.use(sender(nodes, scenario, signal));
  const follower = cleanup.use(sender(nodes, scenario, signal));
  cleanup.defer(() => ended.abort());

  const pick = picker(seed);
  const schedule = Array.from({ length: rounds }, () => shuffled(faults, pick)).flat();
  const feed = feeder(publisher, scenario, count / schedule.length, signal);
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
  /** Waits for a sign of work, since hosts that are idle or still stalled have nothing to lose. */
  const strike = async (fault) => {
    const sign = () => world.database ? world.witnessedBytes() : ledger.progressed;
    const [before, since] = [sign(), Date.now()];
    while (sign() <= before && Date.now() - since < patience) await sleep(2, undefined, { signal });
    const inFlight = ledger.outstanding();
    say(`${feed.sent} sent, ${inFlight} in flight: ${fault}`);
    begin(`the fault "${fault}"`);
    struck.push({ fault, inFlight });
    await FAULTS[fault](world, pick);
  };
  const followUp = async () => {
    while (true) {
      await sleep(20, undefined, { signal });
      if (followUps.length > 0) await follower.publish(followUps.splice(0));
    }
  };
  const play = async () => {
    for (const [index, fault] of schedule.entries()) {
      const end = Math.round(count * (index + 1) / schedule.length);
      begin(`sending, after ${struck.length} faults`);
      await feed.upTo(Math.round(feed.sent + (end - feed.sent) * pick([0.3, 0.5, 0.7])));
      await Promise.all([feed.upTo(end), strike(fault)]);
    }
    await awaitTraces();
    if (ledger.outstanding() > 0 && nodes.length > 1) {
      held = { count: ledger.outstanding(), evidence: await evidence() };
      await electNewLeaders(nodes);
      await awaitTraces();
    }
    begin("the wait for the last duplicates");
    const queues = [...scenario.functions, ...scenario.traces];
    while (await publisher.backlog(queues) > 0) await sleep(100, undefined, { signal });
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

  const inPlay = await troubleIn(Promise.race([play(), followUp()]));
  begin("the audit");
  let figures;
  const inAudit = await troubleIn(scenario.audit(world, signal).then((found) => figures = found));
  const repeated = publisher.repeated + follower.repeated;
  return {
    ...ledger.report(),
    ...figures,
    repeated,
    faults: struck,
    held,
    trouble: inPlay ?? inAudit,
  };
}

/** The end of a host's log, without the failures that are meant. */
function lastWords(host) {
  const unusual = host.records.filter(({ message }) => !/Not yet|doomed|Not paid/.test(message));
  const lines = unusual.slice(-15).map((record) => `  ${record.function ?? ""} ${record.message}`);
  return [`Host ${host.pid}:`, ...lines].join("\n");
}

function shuffled(list, pick) {
  const left = [...list];
  return list.map(() => left.splice(left.indexOf(pick(left)), 1)[0]);
}
