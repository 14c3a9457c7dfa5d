// Periodic repair of what the broker can remove without notice: queues that expire, and bindings
// whose exchange is deleted. A step that fails is tried again in the next round.

import { whenAborted } from "../async/abort.ts";
import { sleep } from "../async/sleep.ts";
import type { Broker } from "../broker/connection/broker.ts";
import { ChannelPool } from "../broker/connection/channel_pool.ts";
import { adoptDelayQueues } from "../broker/delay/delay_queues.ts";
import { wasDeleted } from "../broker/topology/exchange_watch.ts";
import { exists } from "../broker/topology/inspect.ts";
import { KeepAlive } from "../broker/topology/keep_alive/mod.ts";
import type { Endpoint } from "./endpoint.ts";
import type { Round } from "./queue_upkeep.ts";

/** In milliseconds. Under an `expires` of 30 s, one round may fail. */
const ROUND = 10_000;

type Duty = (round: Round, endpoints: Endpoint[]) => Promise<unknown>;

/** Each duty has rounds of its own, so that a slow one holds up no other. */
const DUTIES: [Duty, number][] = [
  [keepOwnQueues, ROUND],
  [({ session, channels }) => adoptDelayQueues(session).update(channels), ROUND / 5],
  [(round, all) => forEach(all, ({ upkeep }) => upkeep.keepOverflowQueue(round)), ROUND],
  [rebind, ROUND],
  [(round, all) => forEach(all, ({ upkeep }) => upkeep.keepUnreadQueue(round)), ROUND / 2],
  [(round, all) => forEach(all, ({ upkeep }) => upkeep.moveLeftovers(round)), ROUND / 2],
];

/** Goes on until `broker` is closed, since a host's drain can outlast an expiry. Never rejects. */
export async function runUpkeep(broker: Broker, endpoints: () => Endpoint[]): Promise<void> {
  while (true) {
    const session = await broker.session().catch(() => undefined);
    if (!session) return;
    const keepAlive = new KeepAlive(session);
    const ended = session.signal;
    DUTIES.forEach(async ([duty, interval]) => {
      while (!ended.aborted) {
        const due = sleep(interval, ended);
        {
          await using channels = new ChannelPool(session);
          await duty({ session, channels, keepAlive }, endpoints()).catch(() => {});
        }
        await due;
      }
    });
    await whenAborted(ended);
  }
}

async function keepOwnQueues(round: Round, endpoints: Endpoint[]): Promise<void> {
  // A queue that a function reads is left to that function.
  const sources = new Set(endpoints.map(({ version }) => version.topology.queue.name));
  const unconsumed = endpoints.filter(({ version }) => !sources.has(version.topology.dead));
  await Promise.allSettled([
    keepDelayQueues(round, sources),
    forEach(unconsumed, ({ upkeep }) => upkeep.keepDeadQueue(round)),
  ]);
  await round.keepAlive.releaseOthers();
}

async function keepDelayQueues(
  { session, channels, keepAlive }: Round,
  sources: ReadonlySet<string>,
): Promise<void> {
  const queues = adoptDelayQueues(session);
  await queues.update(channels).catch(() => {});
  await forEach(queues.known.difference(sources), async (queue) => {
    if (await keepAlive.hold(channels, queue, "quorum")) return;
    // Forget the queue first and check afterwards, since a publish may be declaring it again just
    // now.
    queues.known.delete(queue);
    if (await exists(channels, queue)) queues.known.add(queue);
  });
}

async function rebind({ session, channels }: Round, endpoints: Endpoint[]): Promise<void> {
  // A function that is failing, or has yet to start, declares all that it needs at its next attempt.
  const serving = endpoints.filter(({ state }) =>
    !["failing", "waiting", "stopped"].includes(state.kind)
  );
  const bindings = serving.flatMap(({ version }) => version.topology.bindings);
  const deleted = new Set<string>();
  await forEach(new Set(bindings.map(({ exchange }) => exchange.name)), async (exchange) => {
    if (await wasDeleted(session, channels, exchange)) deleted.add(exchange);
  });
  await forEach(serving, ({ upkeep }) => upkeep.bindings.restore(session, channels, deleted));
}

function forEach<Item>(
  items: Iterable<Item>,
  step: (item: Item) => Promise<void>,
): Promise<unknown> {
  return Promise.allSettled([...items].map(step));
}
