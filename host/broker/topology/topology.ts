// Queues belong to the user. What is missing is created as `config` says, what exists is used as
// it is, and only a difference from something that `config` states is an error.

import { getLogger } from "@logtape/logtape";
import type { Arguments, ExchangeType, QueueType } from "../../api/config.ts";
import type { Target } from "../../api/message.ts";
import type { Binding, ExchangeSpec, QueueSpec, Settings } from "../../config/settings.ts";
import { describeTarget } from "../../message/message.ts";
import type { Lender } from "../connection/channel_pool.ts";
import { replyCode, replyText } from "../connection/connect.ts";
import { isOrdinary } from "../connection/declarer.ts";
import type { Session } from "../connection/session.ts";
import { type Declare, exchangeNamed, queueNamed } from "./declare.ts";
import { watch } from "./exchange_watch.ts";
import { compare, exists } from "./inspect.ts";
import { BROADCAST_EXCHANGE, broadcastQueue, deadQueue, heldQueue } from "./names.ts";

const log = getLogger(["warren", "broker"]);

/**
 * For Warren's own quorum queues. RabbitMQ 4 drops a message after 20 deliveries unless told
 * otherwise, and 3.10 does not know -1 for "no limit".
 */
export const OWN_QUORUM = { "x-queue-type": "quorum", "x-delivery-limit": 2 ** 31 - 1 };

export const OWN_CLASSIC = { "x-queue-type": "classic" };

/** Without this, a `max-length` policy makes a queue drop its oldest message. */
export const REFUSE_WHEN_FULL = { "x-overflow": "reject-publish" };

/** How long the broker keeps a broadcast queue whose host has gone without deleting it. */
const BROADCAST_EXPIRY = 10 * 60_000;

/** The queue that a function's messages come from on this host. */
export interface FunctionQueue extends QueueSpec {
  /**
   * The queue name that copies carry in their header. For a broadcast it is the name in `config`,
   * and not that of this host's own queue.
   */
  copiesFor: string;
}

/** What one function needs on the broker. It is declared again for every new consumer. */
export interface Topology {
  queue: FunctionQueue;
  bindings: Binding[];
  dead: string;
}

export function topologyOf({ queue, bindings, broadcast }: Settings, host: string): Topology {
  const dead = deadQueue(queue.name);
  const copiesFor = queue.name;
  if (!broadcast) return { queue: { ...queue, copiesFor }, bindings, dead };
  // An exclusive queue would lose its messages at every reconnection, and a classic one cannot be
  // reached while its node is down.
  const type = queue.type ?? "quorum";
  const own = { "x-expires": BROADCAST_EXPIRY, ...type === "quorum" ? OWN_QUORUM : {} };
  const name = broadcastQueue(queue.name, host);
  const exchange = { name: BROADCAST_EXCHANGE, type: "direct" } as const;
  return {
    queue: { ...queue, name, copiesFor, type, arguments: { ...own, ...queue.arguments } },
    bindings: [...bindings, { exchange, routingKey: queue.name }],
    dead,
  };
}

const declared = new WeakSet<Topology>();

/** Whether the broker has ever accepted all of `topology` from this host. */
export function wasDeclared(topology: Topology): boolean {
  return declared.has(topology);
}

export async function declareTopology(
  session: Session,
  topology: Topology,
  others: readonly ExchangeSpec[],
): Promise<void> {
  await declareExchanges(session, topology.bindings, others);
  await declareQueue(session, topology.queue);
  await declareDeadQueue(session, topology);
  await bind(session, topology.queue.name, topology.bindings);
  declared.add(topology);
}

/** A missing exchange that `bindings` do not describe is created as `others` describe it. */
export async function declareExchanges(
  session: Session,
  bindings: Binding[],
  others: readonly ExchangeSpec[],
): Promise<void> {
  for (const exchange of new Set(bindings.map(({ exchange }) => exchange))) {
    await declareExchange(session, exchange, others.filter(({ name }) => name === exchange.name));
    await watch(session, exchange.name);
  }
}

export async function bind(channels: Lender, queue: string, bindings: Binding[]): Promise<void> {
  if (bindings.length === 0) return;
  await channels.borrow(async (channel) => {
    for (const { exchange, routingKey, arguments: match } of bindings) {
      await channel.bindQueue(queue, exchange.name, routingKey, match);
    }
  });
}

/** Removes the bindings of `before` that `after` does not have. Others' bindings stay. */
export async function unbindRemoved(
  session: Session,
  before: Topology,
  after: Topology,
): Promise<void> {
  const identify = ({ queue }: Topology, binding: Binding): string => {
    const match = Object.entries(binding.arguments ?? {}).sort();
    return JSON.stringify([queue.name, binding.exchange.name, binding.routingKey, match]);
  };
  const kept = new Set(after.bindings.map((binding) => identify(after, binding)));
  for (const binding of before.bindings) {
    if (!kept.has(identify(before, binding))) await unbind(session, before.queue.name, binding);
  }
}

export async function unbind(channels: Lender, queue: string, binding: Binding): Promise<void> {
  const { exchange, routingKey, arguments: match } = binding;
  await channels.borrow((channel) => channel.unbindQueue(queue, exchange.name, routingKey, match));
}

/** A missing dead-letter queue is created as a quorum queue if its source is one. */
export async function declareDeadQueue(session: Session, { queue, dead }: Topology): Promise<void> {
  if (await exists(session, dead)) return;
  const quorum = await queueTypeOf(session, queue) === "quorum";
  await declareOwnQueue(session, dead, quorum ? OWN_QUORUM : OWN_CLASSIC);
}

/** A queue that exists is used as it is, since an earlier release gave it other arguments. */
export async function declareOwnQueue(
  session: Session,
  name: string,
  traits: Arguments,
): Promise<void> {
  if (await exists(session, name)) return;
  await create(session, name, queueNamed(name), { ...traits, ...REFUSE_WHEN_FULL });
}

/** A broadcast's held queue expires without its host, as the broadcast's queue does. */
export async function declareHeldQueue(session: Session, source: FunctionQueue): Promise<void> {
  const expiry = source.name === source.copiesFor ? undefined : source.arguments["x-expires"];
  const traits = statedIn({ ...OWN_QUORUM, "x-expires": expiry });
  await declareOwnQueue(session, heldQueue(source.name), traits);
}

/** Only for a queue of Warren's own. Resolves with how many messages it had. */
export async function deleteOwnQueue(session: Session, name: string): Promise<number> {
  return (await session.borrow((channel) => channel.deleteQueue(name))).messageCount;
}

/** Undefined if the queue is missing. "quorum" if the broker does not tell. */
export async function deadQueueTypeOf(
  session: Session,
  { queue, dead }: Topology,
): Promise<QueueType | undefined> {
  if (queue.type === "quorum") return "quorum";
  if (!await exists(session, dead)) return undefined;
  // Declare the likeliest type first, since the broker logs a mismatch as an error.
  const usual = { ...OWN_CLASSIC, ...REFUSE_WHEN_FULL };
  const { kind } = await compare(session, queueNamed(dead), usual);
  return kind === "agrees" ? "classic" : await queueTypeOf(session, { name: dead }) ?? "quorum";
}

/** Undefined if the queue is missing, or the broker does not tell. */
export async function queueTypeOf(
  session: Session,
  { name, type }: Pick<QueueSpec, "name" | "type">,
): Promise<QueueType | undefined> {
  // The type is asked by a declaration, which would create a queue that is missing.
  if (type || !await exists(session, name)) return type;
  const { kind } = await compare(session, queueNamed(name), { "x-queue-type": "quorum" });
  return kind === "unknown" ? undefined : kind === "agrees" ? "quorum" : "classic";
}

/** Undefined if the exchange is missing, or the broker does not tell. */
export async function exchangeTypeOf(
  session: Session,
  exchange: string,
): Promise<ExchangeType | undefined> {
  // The question is a declaration, which would create an exchange that is missing.
  if (!await exists(session, { exchange })) return undefined;
  const declare = exchangeNamed(exchange, { type: "topic", durable: true });
  const comparison = await compare(session, declare, { type: "topic" });
  if (comparison.kind === "conflicts") return comparison.current as ExchangeType | undefined;
  return comparison.kind === "agrees" ? "topic" : undefined;
}

async function declareQueue(session: Session, queue: QueueSpec): Promise<void> {
  const { name, type, durable } = queue;
  const stated = statedIn({ ...queue.arguments, "x-queue-type": type, durable });
  const declare = queueNamed(name);
  if (!queue.declare && !await exists(session, name)) {
    throw new Error(`the queue "${name}" does not exist, and config.queue.declare is false`);
  }
  await createOrCompare(session, name, declare, stated);
}

async function declareExchange(
  session: Session,
  exchange: ExchangeSpec,
  namesakes: readonly ExchangeSpec[],
): Promise<void> {
  const usual = {
    type: namesakes.find(({ type }) => type)?.type ?? "topic",
    durable: namesakes.every(({ durable }) => durable !== false),
  };
  const declare = exchangeNamed(exchange.name, usual);
  const stated = statedIn({ type: exchange.type, durable: exchange.durable });
  await createOrCompare(session, { exchange: exchange.name }, declare, stated);
}

/** False if someone else has created it in the meantime, in another way. */
async function create(
  session: Session,
  target: Target,
  declare: Declare,
  traits: Arguments,
): Promise<boolean> {
  const ordinary = typeof target !== "string" || (traits.durable !== false && isOrdinary(traits));
  try {
    await session.declare((channel) => declare(channel, traits), ordinary);
    return true;
  } catch (error) {
    if (replyCode(error) === undefined) throw error;
    if (await exists(session, target)) return false;
    const what = describeTarget(target);
    throw new Error(`the broker refused to create the ${what}: ${replyText(error)}`);
  }
}

async function createOrCompare(
  session: Session,
  target: Target,
  declare: Declare,
  stated: Arguments,
): Promise<void> {
  const what = describeTarget(target);
  if (!await exists(session, target) && await create(session, target, declare, stated)) return;
  if (Object.keys(stated).length === 0) return;
  const comparison = await compare(session, declare, stated);
  if (comparison.kind === "unknown") {
    log.warn("Cannot tell whether the {what} agrees with config: {reason}", {
      what,
      ...comparison,
    });
  } else if (comparison.kind === "conflicts") {
    const { trait } = comparison;
    // Before 3.13, a classic queue that was declared without a type has none.
    const untyped = trait === "x-queue-type" && comparison.current === "none";
    const current = untyped ? "classic" : comparison.current;
    if (untyped && stated[trait] === "classic") {
      const { "x-queue-type": _classic, ...others } = stated;
      return await createOrCompare(session, target, declare, others);
    }
    const found = current === undefined ? `another ${trait}` : `${trait} = ${current}`;
    throw new Error(
      `the ${what} exists with ${found}, but config says ${stated[trait]}. ` +
        "Change config to match, leave that setting out, or use another name",
    );
  }
}

function statedIn(traits: Record<string, Arguments[string] | undefined>): Arguments {
  return Object.fromEntries(
    Object.entries(traits).filter(([, value]) => value !== undefined),
  ) as Arguments;
}
