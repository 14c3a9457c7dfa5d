// A delayed message waits in queues whose TTLs are powers of two. All messages in one such queue
// wait equally long, so none is stuck behind a longer one. Each expires into `warren.due`, where a
// host either delivers it or has it wait out the rest: see relay.ts.
//
// The message is wrapped, with its own properties as bytes in a header. So the headers that the
// broker adds when it dead-letters do not reach the message, and its expiration and priority have
// no effect yet.

import { createHash } from "node:crypto";
import type { Target } from "../../api/message.ts";
import { HEADER } from "../../message/header_names.ts";
import type { Content } from "../../message/message.ts";
import { checkTarget } from "../../message/outgoing.ts";
import { decodeProperties, encodeProperties, PERSISTENT } from "../../message/properties.ts";
import { countIn, encodeTable, scalarIn, splitTable } from "../../message/table.ts";
import type { Session } from "../connection/session.ts";
import { isLogin } from "../publish/copy.ts";
import { publishOnce, publishUntilConfirmed } from "../publish/own_queue.ts";
import { delayQueue, DUE_QUEUE } from "../topology/names.ts";
import { declareDelayQueue, declareDueQueue, delayQueuesOf, WAITS } from "./delay_queues.ts";

export interface Delayed {
  target: Target;
  content: Content;
  /** Milliseconds since 1970. */
  due: number;
  /** How often delivering it has failed. */
  tries: number;
  /** The login that delayed it, as `senderOf` names it. The first release did not say. */
  sender?: string;
  /** How often the broker has refused to let a host with another login publish the message. */
  refusals?: number;
}

/** A longer delay passes through the longest queue more than once. */
const [SHORTEST, LONGEST] = [WAITS[0], WAITS.at(-1)!];

/** A message may be made this late, to save it a stay in another queue. */
const SLACK = 64;

/** The TTL of the queue in which to wait next, with `remaining` milliseconds to go. */
export function nextWait(remaining: number): number {
  let wait = SHORTEST;
  while (wait < LONGEST && wait < remaining && wait * 2 <= remaining + SLACK) wait *= 2;
  return wait;
}

/** Names a session's login without showing it to the vhost's other users. */
export function senderOf({ login, address }: Session): string {
  return createHash("sha256").update(login ?? address.tls.cert ?? "").digest("hex").slice(0, 12);
}

/** Resolves once the broker has the message. Throws `TooLarge` if it cannot be wrapped. */
export async function postpone(
  session: Session,
  message: Delayed,
  signal: AbortSignal,
): Promise<void> {
  const delayed = { ...message, sender: senderOf(session) };
  const queues = delayQueuesOf(session);
  // Only hosts use delay queues. A command or a client leaves the message in `warren.due` for one.
  if (!queues) {
    return await publishUntilConfirmed(
      session,
      DUE_QUEUE,
      wrap(delayed),
      () => declareDueQueue(session),
      signal,
    );
  }
  const wait = nextWait(delayed.due - Date.now());
  const declare = (): Promise<void> => declareDelayQueue(session, wait);
  await publishUntilConfirmed(session, delayQueue(wait), wrap(delayed, wait), declare, signal);
  queues.known.add(delayQueue(wait));
}

/**
 * As `postpone`, for a message from `warren.due`. It never waits for a full delay queue, which may
 * itself be waiting for room in `warren.due`. It tries shorter delay queues, and throws if all
 * fail.
 */
export async function postponeAgain(session: Session, delayed: Delayed): Promise<void> {
  for (let wait = nextWait(delayed.due - Date.now());; wait /= 2) {
    const queue = delayQueue(wait);
    const declare = (): Promise<void> => declareDelayQueue(session, wait);
    const cause = await publishOnce(session, queue, wrap(delayed, wait), declare);
    if (cause === undefined) return void delayQueuesOf(session)?.known.add(queue);
    if (wait === SHORTEST) throw new Error(`no delay queue takes it: ${cause}`);
  }
}

/** `wait` is the TTL of the delay queue that it is for. */
export function wrap(
  { target, content, due, tries, sender, refusals }: Delayed,
  wait?: number,
): Content {
  const headers = encodeTable({
    [HEADER.due]: due,
    [HEADER.toExchange]: typeof target === "string" ? undefined : target.exchange,
    [HEADER.toKey]: typeof target === "string" ? target : target.routingKey ?? "",
    [HEADER.properties]: encodeProperties(content.properties),
    [HEADER.tries]: tries || undefined,
    [HEADER.sender]: sender,
    [HEADER.refusals]: refusals,
  });
  const { userId } = content.properties;
  // RabbitMQ 3.10 takes messages into a new quorum queue before it applies the queue's TTL. One that
  // had none of its own would never expire, and nor would any behind it.
  const expiration = wait?.toString();
  const properties = { deliveryMode: PERSISTENT, headers, userId, expiration };
  return { properties, body: content.body };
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
  const sender = scalarIn(fields, HEADER.sender)?.toString();
  const refusals = countIn(fields, HEADER.refusals);
  return { target, due, tries, sender, refusals, content: { properties, body: wrapper.body } };
}
