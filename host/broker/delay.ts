// A delayed message waits in queues whose TTLs are powers of two. All messages in one such queue
// wait equally long, so none is stuck behind a longer one. Each expires into `warren.due`, where a
// host either delivers it or has it wait out the rest: see relay.ts.
//
// It travels wrapped, with its own properties as bytes in a header, so that nothing the broker
// adds to a dead-lettered message reaches it, and its expiration and priority have no effect yet.

import { HEADER } from "../contract/header_names.ts";
import type { Content, Target } from "../contract/message.ts";
import { decodeProperties, encodeProperties, PERSISTENT } from "../contract/properties.ts";
import { checkTarget } from "../contract/outgoing.ts";
import { countIn, encodeTable, scalarIn, splitTable } from "../contract/table.ts";
import { isLogin } from "./copy.ts";
import { keep } from "./keep.ts";
import { delayQueue, DUE_QUEUE } from "./names.ts";
import type { Session } from "./session.ts";
import { declareOwnQueue, OWN_QUORUM } from "./topology.ts";

export interface Delayed {
  target: Target;
  content: Content;
  /** Milliseconds since 1970. */
  due: number;
  /** How often delivering it has failed. */
  tries: number;
}

/** 64 ms and 199 days. A longer delay passes through the longest queue more than once. */
const SHORTEST = 2 ** 6;
const LONGEST = 2 ** 34;

/** A message may be made this late, to save it a stay in another queue. */
const SLACK = 64;

/** The TTL of the queue in which to wait next, with `remaining` milliseconds to go. */
export function nextWait(remaining: number): number {
  let wait = SHORTEST;
  while (wait < LONGEST && wait < remaining && wait * 2 <= remaining + SLACK) wait *= 2;
  return wait;
}

/** Resolves once the broker has the message. Throws `TooLarge` if it cannot be wrapped. */
export function postpone(session: Session, delayed: Delayed, signal: AbortSignal): Promise<void> {
  const wait = nextWait(delayed.due - Date.now());
  const queue = delayQueue(wait);
  const declare = async (): Promise<void> => {
    await declareDueQueue(session);
    await declareOwnQueue(session, queue, {
      ...OWN_QUORUM,
      "x-message-ttl": wait,
      "x-dead-letter-exchange": "",
      "x-dead-letter-routing-key": DUE_QUEUE,
      // Without this, the broker may lose a message between the two queues.
      "x-dead-letter-strategy": "at-least-once",
    });
  };
  const wrapper = wrap(delayed);
  // RabbitMQ 3.10 takes messages into a new quorum queue before it applies the queue's TTL. One that
  // had none of its own would never expire, and nor would any behind it.
  wrapper.properties.expiration = String(wait);
  return keep(session, queue, wrapper, declare, signal);
}

export function declareDueQueue(session: Session): Promise<void> {
  return declareOwnQueue(session, DUE_QUEUE, OWN_QUORUM);
}

export function wrap({ target, content, due, tries }: Delayed): Content {
  const headers = encodeTable({
    [HEADER.due]: due,
    [HEADER.toExchange]: typeof target === "string" ? undefined : target.exchange,
    [HEADER.toKey]: typeof target === "string" ? target : target.routingKey ?? "",
    [HEADER.properties]: encodeProperties(content.properties),
    [HEADER.tries]: tries || undefined,
  });
  const { userId } = content.properties;
  return { properties: { deliveryMode: PERSISTENT, headers, userId }, body: content.body };
}

/** Throws if `wrapper` is not what `wrap` makes. */
export function unwrap(wrapper: Content, login: string | undefined): Delayed {
  const fields = splitTable(wrapper.properties.headers);
  const due = countIn(fields, HEADER.due);
  const bytes = scalarIn(fields, HEADER.properties);
  if (due === undefined || !(bytes instanceof Uint8Array)) {
    throw new TypeError(`it lacks the header ${HEADER.due} or ${HEADER.properties}`);
  }
  const exchange = scalarIn(fields, HEADER.toExchange);
  const routingKey = scalarIn(fields, HEADER.toKey);
  const target = exchange === undefined ? routingKey : { exchange, routingKey };
  checkTarget(target);
  const properties = decodeProperties(bytes);
  splitTable(properties.headers);
  // The broker checked the wrapper's userId, and will accept only this login's.
  properties.userId = isLogin(wrapper.properties.userId, login) ? login : undefined;
  const tries = countIn(fields, HEADER.tries) ?? 0;
  return { target, due, tries, content: { properties, body: wrapper.body } };
}
