// Sending to places that a function or a caller chose, and that may be missing or full.

import type { Target } from "../../api/message.ts";
import { type Content, describeTarget, type Publication, routeTo } from "../../message/message.ts";
import { NOT_FOUND } from "../amqp/reply_codes.ts";
import { replyCode } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { postpone } from "../delay/delay.ts";
import { DIRECT_REPLY, isBrokenAddress } from "../rpc/direct_reply.ts";
import { exists, saysNodeIsDown } from "../topology/inspect.ts";
import type { Receipt } from "./confirm_channel.ts";
import { TooLarge } from "./own_queue.ts";
import { TOO_LARGE } from "./publisher.ts";

/** Why a message was not sent. */
export interface PublishProblem {
  kind: "missing" | "full" | "too_large" | "refused";
  message: string;
}

/** For how long a target that was seen is taken to be there. */
const SEEN_FOR = 1000;
const seen = new WeakMap<Session, { since: number; targets: Map<string, Promise<boolean>> }>();

/**
 * Resolves with a problem if `target` does not exist. A target that exists is remembered for a
 * second.
 */
export async function problemIfMissing(
  session: Session,
  target: Target,
): Promise<PublishProblem | undefined> {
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

/**
 * Publishes now. A publish to a queue is mandatory, except for direct reply-to. Resolves with
 * nothing on success.
 */
export async function sendTo(
  session: Session,
  target: Target,
  content: Content,
  mandatoryOnExchange: boolean = false,
): Promise<PublishProblem | undefined> {
  const { exchange, routingKey } = routeTo(target);
  const direct = exchange === "" && routingKey.startsWith(DIRECT_REPLY);
  if (direct && await isBrokenAddress(session, routingKey, true)) return missing(routingKey);
  const mandatory = (mandatoryOnExchange || exchange === "") && !direct;
  const receipt = await session.publisher.send(exchange, routingKey, content, mandatory);
  const down = receipt.status === "returned" && exchange === "" &&
    await isDown(session, routingKey);
  return problemIn(down ? { status: "nacked" } : receipt, target);
}

/** A classic queue whose node is down returns messages just as a missing one does. */
async function isDown(session: Session, queue: string): Promise<boolean> {
  // The broker would look up another name than the one that it routes by.
  if (queue === "" || /[\r\n]/.test(queue)) return false;
  try {
    await session.borrow((channel) => channel.checkQueue(queue));
    // The queue has recovered, or been declared, since the return. So the publish is worth
    // retrying.
    return true;
  } catch (error) {
    if (replyCode(error) === undefined) throw error;
    return saysNodeIsDown(error);
  }
}

/** Publishes now, or hands the message to the delay queues. */
export async function publish(
  session: Session,
  { target, delay, ...content }: Publication,
  signal: AbortSignal,
): Promise<PublishProblem | undefined> {
  if (delay === 0) return await sendTo(session, target, content);
  const delayed = { target, content, due: Date.now() + delay, tries: 0 };
  return await unlessTooLarge(postpone(session, delayed, signal));
}

/** Turns `TooLarge`, the only problem that postponing a message can have, into a result. */
export async function unlessTooLarge(
  postponing: Promise<void>,
): Promise<PublishProblem | undefined> {
  try {
    await postponing;
  } catch (error) {
    if (!(error instanceof TooLarge)) throw error;
    return { kind: "too_large", message: `The broker refused the message: ${error.message}` };
  }
}

function queueOf(target: Target): string | undefined {
  if (typeof target === "string") return target;
  return target.exchange === "" ? target.routingKey || undefined : undefined;
}

export function problemIn(receipt: Receipt, target: Target): PublishProblem | undefined {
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

export function missing(target: Target): PublishProblem {
  return { kind: "missing", message: `The ${describeTarget(target)} does not exist` };
}
