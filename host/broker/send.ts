// Sending to places that a function or a caller chose, and that may be missing or full.

import { readable } from "../contract/bytes.ts";
import {
  type Content,
  describeTarget,
  type Publication,
  type Target,
} from "../contract/message.ts";
import { postpone } from "./delay.ts";
import { exists } from "./inspect.ts";
import { TooLarge } from "./keep.ts";
import type { Receipt } from "./lane.ts";
import { TOO_LARGE } from "./publisher.ts";
import type { Session } from "./session.ts";

/** Why a message was not sent. */
export interface Obstacle {
  kind: "missing" | "full" | "too_large" | "refused";
  message: string;
}

const NOT_FOUND = 404;
const DIRECT_REPLY = "amq.rabbitmq.reply-to.";

/** For how long a target that was seen is taken to be there. */
const SEEN_FOR = 1000;
const seen = new WeakMap<Session, { since: number; targets: Map<string, Promise<boolean>> }>();

/** An obstacle if `target` does not exist. Asks the broker at most once a second for each. */
export async function lookFor(session: Session, target: Target): Promise<Obstacle | undefined> {
  let recent = seen.get(session);
  if (!recent || performance.now() - recent.since > SEEN_FOR) {
    seen.set(session, recent = { since: performance.now(), targets: new Map() });
  }
  const queue = queueOf(target);
  if (queue?.startsWith(DIRECT_REPLY)) return undefined;
  const name = describeTarget(queue ?? target);
  if (!recent.targets.has(name)) recent.targets.set(name, exists(session, queue ?? target));
  if (await recent.targets.get(name)) return undefined;
  recent.targets.delete(name);
  return missing(queue ?? target);
}

/** Publishes now. A missing queue is an obstacle; an exchange without subscribers, if `needsTaker`. */
export async function sendTo(
  session: Session,
  target: Target,
  content: Content,
  needsTaker: boolean = false,
): Promise<Obstacle | undefined> {
  const { exchange, routingKey = "" } = typeof target === "string"
    ? { exchange: "", routingKey: target }
    : target;
  const mandatory = (needsTaker || exchange === "") && !routingKey.startsWith(DIRECT_REPLY);
  return obstacleIn(await session.publisher.send(exchange, routingKey, content, mandatory), target);
}

/** Publishes now, or hands the message to the delay queues. */
export async function publish(
  session: Session,
  { target, delay, ...content }: Publication,
  signal: AbortSignal,
): Promise<Obstacle | undefined> {
  if (delay === 0) return await sendTo(session, target, content);
  try {
    await postpone(session, { target, content, due: Date.now() + delay, tries: 0 }, signal);
  } catch (error) {
    if (!(error instanceof TooLarge)) throw error;
    return { kind: "too_large", message: `The broker refused the message: ${error.message}` };
  }
}

/** Answers a request. A caller that has gone is no obstacle. */
export async function sendReply(
  session: Session,
  { properties: request }: Content,
  reply: Content,
  signal: AbortSignal,
): Promise<Obstacle | undefined> {
  reply.properties.correlationId = request.correlationId ?? request.messageId;
  reply.properties.deliveryMode = request.deliveryMode;
  const replyTo = readable(request.replyTo!);
  // Up to RabbitMQ 4.1, a mandatory direct reply is delivered and returned too.
  const slash = replyTo.startsWith(DIRECT_REPLY) ? -1 : replyTo.indexOf("/");
  let target: Target = replyTo;
  let receipt = await session.publisher.send("", request.replyTo!, reply, slash >= 0);
  // Spring writes "exchange/routingKey", but a queue's own name may have a slash as well.
  if (receipt.status === "returned") {
    const [exchange, routingKey] = [replyTo.slice(0, slash), replyTo.slice(slash + 1)];
    target = { exchange, routingKey };
    receipt = await session.publisher.send(exchange, routingKey, reply, false);
  }
  // One caller's full queue must not hold a slot that others need.
  if (receipt.status === "nacked") {
    return publish(session, { ...reply, target, delay: 1000 }, signal);
  }
  const obstacle = obstacleIn(receipt, target);
  return obstacle?.kind === "missing" ? undefined : obstacle;
}

function queueOf(target: Target): string | undefined {
  if (typeof target === "string") return target;
  return target.exchange === "" ? target.routingKey || undefined : undefined;
}

function obstacleIn(receipt: Receipt, target: Target): Obstacle | undefined {
  switch (receipt.status) {
    case "confirmed":
      return undefined;
    case "returned": {
      const queue = queueOf(target);
      if (queue !== undefined) return missing(queue);
      return {
        kind: "missing",
        message: `No queue on the ${describeTarget(target)} takes this key`,
      };
    }
    case "nacked":
      return {
        kind: "full",
        message: `The ${describeTarget(target)} did not take the message: a queue is full or down`,
      };
    case "refused":
      return receipt.code === NOT_FOUND ? missing(target) : {
        kind: receipt.code === TOO_LARGE ? "too_large" : "refused",
        message: `The broker refused a message for the ${
          describeTarget(target)
        }: ${receipt.reason}`,
      };
  }
}

function missing(target: Target): Obstacle {
  return { kind: "missing", message: `The ${describeTarget(target)} does not exist` };
}
