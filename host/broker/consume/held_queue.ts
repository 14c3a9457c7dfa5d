// How an ordered quorum queue is read. A redelivered message must be replaced by a copy (see
// delivery_limit.ts), but at the back of its queue that copy would lose its place. So copies go to
// the held queue, `warren.held.<queue>`, each with its position in a header. A consumer first reads
// the whole held queue, sorts it by position, and only then reads the function's own queue.

import { Buffer } from "node:buffer";
import type { Logger } from "@logtape/logtape";
import type { Arguments } from "../../api/config.ts";
import { unlessAborted } from "../../async/abort.ts";
import { AGAIN, retry } from "../../async/retry.ts";
import { readable } from "../../message/bytes.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content } from "../../message/message.ts";
import { countIn, splitTable } from "../../message/table.ts";
import { publishUntilConfirmed } from "../publish/own_queue.ts";
import { sendTo } from "../publish/send.ts";
import { depthOf } from "../topology/inspect.ts";
import { heldQueue } from "../topology/names.ts";
import { declareHeldQueue, type FunctionQueue } from "../topology/topology.ts";
import type { Consumer } from "./consumer.ts";
import type { Delivery } from "./delivery.ts";
import { deliveryCountOf, replacementOf, unlessBlocked } from "./delivery_limit.ts";

/** The largest prefetch. The held queue has no more than a few consumers' worth of messages. */
const ALL = 65_535;

/** How long the messages that the broker has counted get to arrive, in milliseconds. */
const ARRIVAL = 5000;

const SOON = { first: 5, longest: 1000 };

/** Each delivery count up to `MAX_DELIVERY_COUNT` has a block of this many positions. */
const BLOCK = 2 ** 17;
const MAX_DELIVERY_COUNT = 15;

/** A message, and its place in the order. */
type Placed = [position: number, delivery: Delivery];

/** Both queues of one ordered function, as one sequence of deliveries. */
export class HeldQueue {
  readonly #consumer: Consumer;
  readonly #functionQueue: FunctionQueue;
  readonly #name: string;
  readonly #handle: (delivery: Delivery) => void;
  readonly #log: Logger;
  /**
   * By position, a callback for each copy that this consumer has published and not yet received.
   */
  readonly #expected = new Map<number, (copy: Delivery) => void>();
  /**
   * Deliveries that wait to be sorted, while a queue may still have messages that belong before
   * them.
   */
  #gathered?: Placed[] = [];
  #counted = 0;
  /** Resolves when every delivery so far has been gathered or handed on. */
  #tail: Promise<void> = Promise.resolve();
  /**
   * The next position. It starts from the clock, so that it is higher than the positions of any
   * copies that an earlier consumer still has in flight.
   */
  #position = Date.now() * 1000;
  /**
   * Whether the latest message from the function's queue was redelivered, and has been replaced.
   */
  #moving = true;
  /** Aborts at the next message of the function's queue. */
  #overtaken?: AbortController;
  #prefetch = 0;

  constructor(
    consumer: Consumer,
    functionQueue: FunctionQueue,
    handle: (delivery: Delivery) => void,
    log: Logger,
  ) {
    this.#consumer = consumer;
    this.#functionQueue = functionQueue;
    this.#name = heldQueue(functionQueue.name);
    this.#handle = handle;
    this.#log = log;
  }

  /** Starts to consume the held queue. The caller must hold the order lock. */
  async open(args: Arguments): Promise<void> {
    const { session } = this.#consumer;
    await declareHeldQueue(session, this.#functionQueue);
    this.#counted = (await depthOf(session, this.#name))?.messageCount ?? 0;
    await this.#consumer.consume(this.#name, ALL, this.#arrive, args);
  }

  /** How many other consumers the broker counts. This host has the order lock, so all are dead. */
  predecessors(signal: AbortSignal): Promise<number> {
    return retry(signal, async () => {
      this.#consumer.interrupted.throwIfAborted();
      // A queue whose leader is slow reports no consumers. That is false, since it has this
      // consumer.
      const count = (await depthOf(this.#consumer.session, this.#name))?.consumerCount;
      return count ? count - 1 : AGAIN;
    });
  }

  /** Passes every message of the held queue to `handle`, in order. */
  async readHeld(): Promise<void> {
    const consumer = this.#consumer;
    await consumer.flushAcks(this.#name);
    const late = Date.now() + ARRIVAL;
    const complete = (): boolean => this.#gathered!.length >= this.#counted || Date.now() > late;
    await retry(consumer.signal, () => complete() || AGAIN, SOON);

    const copies: (Delivery | Promise<Delivery>)[] = [];
    let last: Placed | undefined;
    for (const placed of this.#takeGathered()) {
      const [position, delivery] = placed;
      // A host that died between a copy and its ack has left both.
      if (last && isSame(last, placed)) {
        delivery.ack();
        continue;
      }
      last = placed;
      this.#position = Math.max(this.#position, position);
      const { redelivered } = delivery.message;
      copies.push(
        redelivered ? this.#move(delivery, position).then((copy) => copy ?? delivery) : delivery,
      );
    }
    // Start no message until all are copied, in case the first crashes the host each time it runs.
    await (this.#tail = Promise.all(copies).then((all) => all.forEach((one) => this.#handle(one))));
  }

  /**
   * Starts to consume the function's own queue. Its redelivered messages are at the front. All of
   * them are moved to the held queue before any is handled, even if they outnumber the prefetch.
   */
  async readFunctionQueue(prefetch: number, args: Arguments): Promise<void> {
    const { session, signal } = this.#consumer;
    this.#gathered = [];
    this.#prefetch = prefetch;
    await this.#consumer.consume(this.#functionQueue.name, prefetch, this.#arrive, args);
    await retry(signal, async () => {
      const depth = this.#moving ? await depthOf(session, this.#functionQueue.name) : undefined;
      const tail = this.#tail;
      await tail;
      const more = depth && (depth.messageCount > 0 || depth.consumerCount === 0);
      return this.#moving && (more || tail !== this.#tail) ? AGAIN : undefined;
    }, SOON);
    for (const [, delivery] of this.#takeGathered()) this.#handle(delivery);
  }

  /** Call before `drain`, which would wait for ever for the deliveries that are still gathered. */
  async finish(): Promise<void> {
    if (!this.#gathered) return;
    // If the held queue is still unread, replace its redelivered messages first. Closing now would
    // requeue them a second time.
    if (this.#prefetch === 0) await this.readHeld().catch(() => this.#consumer.close());
    else await this.#consumer.close();
  }

  #takeGathered(): Placed[] {
    const gathered = this.#gathered!.sort(([a], [b]) => a - b);
    this.#gathered = undefined;
    return gathered;
  }

  readonly #arrive = (delivery: Delivery): void => {
    const { exchange, routingKey } = delivery.message;
    const isHeld = exchange.length === 0 && readable(routingKey) === this.#name;
    // If this ack were lost and a later message's ack were not, this message would run again after
    // the later message, out of order.
    if (isHeld) delivery.flushAck = () => this.#consumer.flushAcks(this.#name).catch(() => {});
    const position = this.#expected.size > 0 ? positionOf(delivery) : 0;
    const take = this.#expected.get(position);
    this.#expected.delete(position);
    if (take) take(delivery);
    else if (!isHeld) this.#arriveFromFunctionQueue(delivery);
    else this.#inTurn(positionOf(delivery), () => delivery);
  };

  #arriveFromFunctionQueue(delivery: Delivery): void {
    const { redelivered } = delivery.message;
    if (redelivered && !this.#gathered) {
      this.#log.warn("The broker has given back a message of {queue} out of its order", {
        event: "out_of_order",
        queue: this.#functionQueue.name,
      });
    }
    // A quorum queue puts requeued messages behind those requeued earlier. So if a consumer took
    // only the first few of those and died, the first few are now last. They also have a higher
    // delivery count, so sorting higher counts first restores the order.
    const deliveryCount = this.#gathered
      ? Math.min(deliveryCountOf(delivery.message), MAX_DELIVERY_COUNT)
      : 0;
    const position = ++this.#position + (MAX_DELIVERY_COUNT - deliveryCount) * BLOCK;
    this.#overtaken?.abort();
    // Move one message at a time, so that what has moved is always the front of what has arrived.
    this.#inTurn(position, async () => {
      const copy = redelivered &&
        (await this.#republishIfAlone(delivery) ?? await this.#move(delivery, position));
      this.#moving = !!copy;
      return copy || delivery;
    });
  }

  #inTurn(position: number, next: () => Delivery | Promise<Delivery>): void {
    this.#tail = this.#tail.then(next).then((delivery) => {
      if (this.#gathered) this.#gathered.push([position, delivery]);
      else this.#handle(delivery);
    });
  }

  /** Republishes a queue's only message to that same queue, where operators look for it. */
  async #republishIfAlone(original: Delivery): Promise<Delivery | undefined> {
    const { session, signal } = original;
    const { name } = this.#functionQueue;
    // The copy must be delivered while the original is still unacked, which takes a prefetch of 2.
    if (this.#prefetch < 2 || this.#consumer.inFlight > 1) return undefined;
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
    const declare = (): Promise<void> => declareHeldQueue(session, this.#functionQueue);
    const send = (copy: Content): Promise<void> =>
      publishUntilConfirmed(session, this.#name, copy, declare, signal);
    return this.#replace(original, position, send, signal);
  }

  /**
   * Acks `original` and resolves with the delivery of its copy. On failure, resolves with nothing
   * and leaves `original` unacked.
   */
  async #replace(
    original: Delivery,
    position: number,
    send: (copy: Content) => Promise<void>,
    giveUp: AbortSignal,
  ): Promise<Delivery | undefined> {
    const { promise: arrived, resolve } = Promise.withResolvers<Delivery>();
    const copy = await unlessBlocked(original.session, async () => {
      this.#expected.set(position, resolve);
      await send(replacementOf(original, this.#functionQueue, { [HEADER.position]: position }));
      return await unlessAborted(arrived, giveUp);
    });
    if (!copy) return void arrived.then((late) => late.ack());
    original.ack();
    await this.#consumer.sendAcks();
    return copy;
  }
}

function isSame([position, { message }]: Placed, [other, { message: its }]: Placed): boolean {
  return position > 0 && position === other && Buffer.compare(message.body, its.body) === 0;
}

/** Zero if its copy had no room for the header. */
function positionOf({ message }: Delivery): number {
  return countIn(splitTable(message.properties.headers), HEADER.position) ?? 0;
}
