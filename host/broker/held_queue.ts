// How an ordered quorum queue is read. A message that has come back must be replaced by a copy (see
// delivery_limit.ts), but at the back of its queue that copy would lose its place. So copies go to
// `warren.held.<queue>`, each with its position in a header. A consumer first takes all that is
// there, sorts it by position, and only then reads the function's own queue.

import type { Logger } from "@logtape/logtape";
import { unlessAborted } from "../async/abort.ts";
import { AGAIN, retry } from "../async/retry.ts";
import { readable } from "../contract/bytes.ts";
import type { Arguments } from "../contract/config.ts";
import { HEADER } from "../contract/header_names.ts";
import type { Content } from "../contract/message.ts";
import { countIn, splitTable } from "../contract/table.ts";
import { Consumer, type Delivery } from "./consumer.ts";
import { replacementOf, republish, returnsOf, unlessBlocked } from "./delivery_limit.ts";
import { depthOf } from "./inspect.ts";
import { keep } from "./keep.ts";
import { heldQueue } from "./names.ts";
import { sendTo } from "./send.ts";
import type { Session } from "./session.ts";
import { declareHeldQueue, type SourceQueue } from "./topology.ts";

/** The largest prefetch. The held queue has no more than a few consumers' worth of messages. */
const ALL = 65_535;

/** How long the messages that the broker has counted get to arrive, in milliseconds. */
const ARRIVAL = 5000;

const SOON = { first: 5, longest: 1000 };

/** Both queues of one ordered function, as one sequence of deliveries. */
export class HeldQueue {
  readonly #consumer: Consumer;
  readonly #source: SourceQueue;
  readonly #name: string;
  readonly #handle: (delivery: Delivery) => void;
  readonly #log: Logger;
  /** Takes each copy that has been published here, by its position. */
  readonly #expected = new Map<number, (copy: Delivery) => void>();
  /** What the held queue had at the start, until that is sorted. */
  #gathered?: Delivery[] = [];
  #counted = 0;
  /** Resolves when every delivery so far has been handed on. */
  #tail: Promise<void> = Promise.resolve();
  /** From the clock, so that a predecessor's late copy never shares one with another message. */
  #position = Date.now() * 1000;
  /** How often the latest message of the function's queue had come back. */
  #returns = Infinity;
  /** Whether the function's queue may have more messages that have come back. */
  #moving = false;
  /** Aborts at the next message of the function's queue. */
  #overtaken?: AbortController;
  #prefetch = 0;

  constructor(
    consumer: Consumer,
    source: SourceQueue,
    handle: (delivery: Delivery) => void,
    log: Logger,
  ) {
    this.#consumer = consumer;
    this.#source = source;
    this.#name = heldQueue(source.name);
    this.#handle = handle;
    this.#log = log;
  }

  /** Starts to take what the held queue has. Call with the order lock in hand. */
  async open(traits: Arguments): Promise<void> {
    const { session } = this.#consumer;
    await declareHeldQueue(session, this.#source);
    this.#counted = (await depthOf(session, this.#name))?.messageCount ?? 0;
    await this.#consumer.consume(this.#name, ALL, this.#arrive, traits);
  }

  /** How many other consumers the broker counts. With the lock in hand, none of them is alive. */
  predecessors(signal: AbortSignal): Promise<number> {
    return retry(signal, async () => {
      this.#consumer.interrupted.throwIfAborted();
      // A queue whose leader is slow answers zero, which cannot be, since it has this consumer.
      const count = (await depthOf(this.#consumer.session, this.#name))?.consumerCount;
      return count ? count - 1 : AGAIN;
    });
  }

  /** Hands on, in order, all that the held queue had. */
  async readHeld(): Promise<void> {
    const [consumer, gathered] = [this.#consumer, this.#gathered!];
    await consumer.flushAcks(this.#name);
    const late = Date.now() + ARRIVAL;
    const complete = (): boolean => gathered.length >= this.#counted || Date.now() > late;
    await retry(consumer.signal, () => complete() || AGAIN, SOON);

    this.#gathered = undefined;
    const byPosition = [...Map.groupBy(gathered, positionOf)].sort(([a], [b]) => a - b);
    for (const [position, same] of byPosition) {
      this.#position = Math.max(this.#position, position);
      // A host that died between a copy and its ack has left both.
      if (position > 0) { for (const twin of same.splice(1)) twin.ack(); }
      for (const delivery of same) {
        const copy = delivery.message.redelivered && this.#move(delivery, position);
        this.#inTurn(async () => await copy || delivery);
      }
    }
    await this.#tail;
  }

  /** Starts to read the function's own queue. */
  async readSource(prefetch: number, traits: Arguments): Promise<void> {
    this.#moving = true;
    this.#prefetch = prefetch;
    await this.#consumer.consume(this.#source.name, prefetch, this.#arrive, traits);
  }

  /**
   * Call before the channel closes. Messages that come back go behind those that came back earlier,
   * so a consumer that has taken only a part of those has to move the rest too.
   */
  async finish(): Promise<void> {
    const { session, signal } = this.#consumer;
    await (this.#gathered ? this.readHeld() : retry(signal, async () => {
      await this.#tail;
      const depth = this.#moving ? await depthOf(session, this.#source.name) : undefined;
      return depth && (depth.messageCount > 0 || depth.consumerCount === 0) ? AGAIN : undefined;
    }, SOON)).catch(() => this.#consumer.close());
  }

  readonly #arrive = (delivery: Delivery): void => {
    const { exchange, routingKey } = delivery.message;
    const isHeld = exchange.length === 0 && readable(routingKey) === this.#name;
    // If this ack were lost and a later message's were not, this one would run again after that.
    if (isHeld) delivery.flushAck = () => this.#consumer.flushAcks(this.#name).catch(() => {});
    const position = this.#expected.size > 0 ? positionOf(delivery) : 0;
    const take = this.#expected.get(position);
    this.#expected.delete(position);
    if (take) take(delivery);
    else if (!isHeld) this.#arriveFromSource(delivery);
    else if (this.#gathered) this.#gathered.push(delivery);
    else this.#inTurn(() => delivery);
  };

  #arriveFromSource(delivery: Delivery): void {
    const returns = returnsOf(delivery.message);
    if (returns > this.#returns) {
      this.#log.warn("The broker has given back messages of {queue} out of their order", {
        event: "out_of_order",
        queue: this.#source.name,
      });
    }
    this.#returns = returns;
    this.#overtaken?.abort();
    // One at a time, so that what has moved is always the front of the sequence.
    this.#inTurn(async () => {
      const copy = delivery.message.redelivered &&
        (await this.#republishIfAlone(delivery) ?? await this.#move(delivery, ++this.#position));
      this.#moving = !!copy;
      return copy || delivery;
    });
  }

  #inTurn(next: () => Delivery | Promise<Delivery>): void {
    this.#tail = this.#tail.then(next).then(this.#handle);
  }

  /** A message with none behind it stays in the function's own queue, where operators look for it. */
  async #republishIfAlone(original: Delivery): Promise<Delivery | undefined> {
    const { session, signal } = original;
    const { name } = this.#source;
    // The copy has to arrive while the original is still in hand.
    if (this.#prefetch < 2 || this.#consumer.held > 1) return undefined;
    const overtaken = this.#overtaken = new AbortController();
    const depth = await depthOf(session, name).catch(() => undefined);
    if (depth?.messageCount !== 0 || overtaken.signal.aborted) return undefined;
    const send = async (copy: Content): Promise<void> => {
      if (await sendTo(session, name, copy)) overtaken.abort();
    };
    const giveUp = AbortSignal.any([signal, overtaken.signal, this.#consumer.interrupted]);
    return await this.#replace(original, ++this.#position, send, giveUp);
  }

  #move(original: Delivery, position: number): Promise<Delivery | undefined> {
    const { session, signal } = original;
    const declare = (): Promise<void> => declareHeldQueue(session, this.#source);
    const send = (copy: Content): Promise<void> => keep(session, this.#name, copy, declare, signal);
    return this.#replace(original, position, send, signal);
  }

  /** Resolves with a copy that has arrived, and acks `original`. Or with nothing, and keeps it. */
  async #replace(
    original: Delivery,
    position: number,
    send: (copy: Content) => Promise<void>,
    giveUp: AbortSignal,
  ): Promise<Delivery | undefined> {
    const { promise: arrived, resolve } = Promise.withResolvers<Delivery>();
    const copy = await unlessBlocked(original.session, async () => {
      this.#expected.set(position, resolve);
      await send(replacementOf(original, this.#source, { [HEADER.position]: position }));
      return await unlessAborted(arrived, giveUp);
    });
    if (!copy) return void arrived.then((late) => late.ack());
    original.ack();
    await this.#consumer.sendAcks();
    return copy;
  }
}

/**
 * For a function that is no longer ordered: sends what its held queue has to the back of its own.
 * Resolves with whether there is a held queue.
 */
export async function emptyHeldQueue(session: Session, source: SourceQueue): Promise<boolean> {
  const name = heldQueue(source.name);
  const depth = await depthOf(session, name);
  if (!depth?.messageCount || depth.consumerCount > 0) return !!depth;
  const consumer = await Consumer.open(session, { source });
  try {
    await consumer.consume(name, ALL, async (delivery) => {
      if (await republish(delivery, source)) delivery.ack();
      else await delivery.requeue();
    });
  } finally {
    await consumer.cancel();
    await consumer.drain();
  }
  return true;
}

/** Zero if its copy had no room for the header. */
function positionOf({ message }: Delivery): number {
  return countIn(splitTable(message.properties.headers), HEADER.position) ?? 0;
}
