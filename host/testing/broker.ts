// A broker in memory: as much of a `Session` as the dispatcher and a `Caller` use.

import type { Target, Text } from "../api/message.ts";
import type { ExchangeType } from "../api/config.ts";
import { listenerOf } from "../broker/amqp/wire.ts";
import { NOT_FOUND, PRECONDITION_FAILED } from "../broker/amqp/reply_codes.ts";
import type { Broker } from "../broker/connection/broker.ts";
import type { Session } from "../broker/connection/session.ts";
import { unwrap } from "../broker/delay/delay.ts";
import type { Receipt } from "../broker/publish/confirm_channel.ts";
import { isReplyQueue } from "../broker/rpc/reply_queue.ts";
import { BROADCAST_EXCHANGE, DUE_QUEUE } from "../broker/topology/names.ts";
import { leadsTo } from "../broker/topology/routing.ts";
import type { Topology } from "../broker/topology/topology.ts";
import type { Binding } from "../config/settings.ts";
import { readable } from "../message/bytes.ts";
import { HEADER } from "../message/header_names.ts";
import { type Content, isRequest, type Received, routeTo } from "../message/message.ts";
import { decodeProperties, encodeProperties } from "../message/properties.ts";
import { countIn, scalarIn, splitTable } from "../message/table.ts";
import type { DeadLetter, TestHost } from "./api.ts";
import type { Clock } from "./clock.ts";
import { sent } from "./sent.ts";

export interface Queue {
  topology: Topology;
  /** It belongs to another service, for which the test has a stand-in. */
  isOutside: boolean;
  deliver(message: Received): void;
  /** How many of its messages are unsettled. A workflow sends an invoke again only if none is. */
  backlog(): number;
}

/** The test may send only to what exists. A function's events may be for anyone. */
type Sender = "test" | "host";

const LOGIN = "guest";

/** What fits in RabbitMQ's default frame, roughly. */
const MAX_PROPERTY_BYTES = 128 * 1024;

const CONFIRMED: Receipt = { status: "confirmed" };

const NO_CALLEE: Receipt = {
  status: "refused",
  code: PRECONDITION_FAILED,
  reason: 'no function takes it. To stand in for one, add it to the option "calls"',
  alone: true,
};

const BUILT_IN: Record<string, ExchangeType> = {
  "amq.direct": "direct",
  "amq.fanout": "fanout",
  "amq.headers": "headers",
  "amq.match": "headers",
};

export class MemoryBroker {
  readonly published: TestHost["published"] = [];
  readonly deadLetters: DeadLetter[] = [];
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  readonly #queues: Queue[] = [];
  readonly #exchanges = new Map(Object.entries(BUILT_IN)) as Map<string, ExchangeType | undefined>;
  readonly #replyQueues = new Map<string, (message: Received) => void>();

  /** `signal` ends every session. */
  constructor(clock: Clock, signal: AbortSignal) {
    this.#clock = clock;
    this.#signal = signal;
  }

  declare(queue: Queue): void {
    this.#queues.push(queue);
    // A stand-in's name may be a queue's or an exchange's.
    const { name } = queue.topology.queue;
    if (queue.isOutside && !this.#exchanges.has(name)) this.#exchanges.set(name, undefined);
    for (const { exchange: { name, type } } of queue.topology.bindings) {
      this.#exchanges.set(name, this.#exchanges.get(name) ?? type);
    }
  }

  /** The queues that a message would reach. */
  route(target: Target, { properties, body }: Content): Queue[] {
    // An exchange has one type, which any one of its functions may have stated.
    const typed = ({ exchange: { name }, ...rest }: Binding): Binding => (
      { ...rest, exchange: { name, type: this.#exchanges.get(name) } }
    );
    return this.#queues.filter(({ topology: { queue, bindings }, isOutside }) =>
      (isOutside && typeof target !== "string" && target.exchange === queue.name) ||
      leadsTo({ target, properties, body, delay: 0 }, { queue, bindings: bindings.map(typed) })
    );
  }

  connect(sender: Sender): Broker & { current: Session } {
    const check = (target: Target): Promise<{ messageCount: number }> => {
      if (sender === "test" && !this.#has(target)) {
        return Promise.reject(Object.assign(new Error("NOT_FOUND"), { code: NOT_FOUND }));
      }
      const queue = this.#queues.find(({ topology }) => topology.queue.name === target);
      return Promise.resolve({ messageCount: queue?.backlog() ?? 0 });
    };
    const openChannel = (): object => {
      const channel = {
        on: () => channel,
        assertQueue: () => {},
        checkQueue: check,
        checkExchange: (exchange: string) => check({ exchange }),
        consume: (queue: string): void => {
          this.#replyQueues.set(
            queue,
            (reply) => listenerOf(channel as never)!.delivered!(reply, 0),
          );
        },
      };
      return channel;
    };
    const session = {
      address: { vhost: "/", username: LOGIN },
      login: LOGIN,
      signal: this.#signal,
      unblocked: () => Promise.resolve(),
      channel: () => Promise.resolve(openChannel()),
      borrow: (work: (channel: object) => Promise<unknown>) => work(openChannel()),
      publisher: {
        maxPropertyBytes: MAX_PROPERTY_BYTES,
        send: (exchange: string, key: Text, content: Content): Promise<Receipt> => {
          const routingKey = readable(key);
          const target = exchange === "" ? routingKey : { exchange, routingKey };
          // The sender goes on using what it has sent, and may free its bytes.
          const copy = copyOf(content);
          return Promise.resolve().then(() =>
            this.#clock.asHost(() => this.#publish(sender, target, copy))
          );
        },
      },
    };
    return { current: session, session: () => Promise.resolve(session) } as never;
  }

  #has(target: Target): boolean {
    if (typeof target !== "string") return this.#exchanges.has(target.exchange);
    return this.#queues.some(({ topology }) => topology.queue.name === target);
  }

  #publish(sender: Sender, target: Target, content: Content): Receipt {
    if (this.#signal.aborted) return CONFIRMED;
    if (target === DUE_QUEUE) {
      const delayed = unwrap(content, LOGIN);
      this.#clock.at(delayed.due, () => this.#publish(sender, delayed.target, delayed.content));
      return CONFIRMED;
    }
    const { exchange, routingKey } = routeTo(target);
    const arrival = (): Received => (
      { ...copyOf(content), exchange, routingKey, redelivered: false }
    );
    if (exchange === "" && isReplyQueue(routingKey)) {
      this.#replyQueues.get(routingKey)?.(arrival());
      return CONFIRMED;
    }

    const queues = this.route(target, content);
    const fields = splitTable(content.properties.headers);
    // Both of these are Warren's own marks of a request that some code is waiting for.
    const isCall = isRequest(content) &&
      [HEADER.deadline, HEADER.accept].some((name) => scalarIn(fields, name) !== undefined);
    if (this.#queues.some(({ topology }) => topology.dead === target)) {
      const text = (name: string): string => String(scalarIn(fields, name) ?? "");
      this.deadLetters.push({
        ...sent(content),
        function: text(HEADER.function),
        error: { code: text(HEADER.error), message: text(HEADER.errorMessage) },
        attempts: countIn(fields, HEADER.attempts) ?? 0,
      });
    } else if (queues.length === 0 && (isCall || (sender === "test" && !this.#has(target)))) {
      return NO_CALLEE;
    } else if (sender === "host" && !isCall) {
      const isInside = exchange === "" && queues.some(({ isOutside }) => !isOutside);
      if (!isInside && exchange !== BROADCAST_EXCHANGE) {
        this.published.push({ ...sent(content), target });
      }
    }
    for (const { deliver } of queues) deliver(arrival());
    return CONFIRMED;
  }
}

function copyOf({ properties, body }: Content): Content {
  return { properties: decodeProperties(encodeProperties(properties)), body: new Uint8Array(body) };
}
