// What AMQP lets a client learn about a queue or an exchange that it did not create.

import type { Arguments } from "../../api/config.ts";
import type { Target } from "../../api/message.ts";
import {
  ACCESS_REFUSED,
  NOT_FOUND,
  PRECONDITION_FAILED,
  RESOURCE_LOCKED,
} from "../amqp/reply_codes.ts";
import type { Lender } from "../connection/channel_pool.ts";
import { replyCode, replyText } from "../connection/connect.ts";
import { isOrdinary } from "../connection/declarer.ts";
import type { Session } from "../connection/session.ts";
import type { Declare } from "./declare.ts";

export async function exists(channels: Lender, target: Target): Promise<boolean> {
  return await presenceOf(channels, target) !== "missing";
}

/** A queue is "down" while its node or its process is. */
export async function presenceOf(
  channels: Lender,
  target: Target,
): Promise<"up" | "down" | "missing"> {
  if (typeof target !== "string" && target.exchange === "") return "up";
  try {
    await channels.borrow<unknown>((channel) =>
      typeof target === "string"
        ? channel.checkQueue(target)
        : channel.checkExchange(target.exchange)
    );
    return "up";
  } catch (error) {
    const code = replyCode(error);
    if (code === RESOURCE_LOCKED || code === ACCESS_REFUSED) return "up";
    if (code === NOT_FOUND) return saysNodeIsDown(error) ? "down" : "missing";
    throw error;
  }
}

/**
 * RabbitMQ reports a queue whose node or process is down as not found too, in these words. Brokers
 * differ in how they word a queue that is missing.
 */
export function saysNodeIsDown(refusal: unknown): boolean {
  const down = /^NOT_FOUND - (home node |queue '|failed to perform operation )/;
  return replyCode(refusal) === NOT_FOUND && down.test(replyText(refusal));
}

/** How many messages are ready in a queue, and how many consumers it has. Undefined if missing. */
export async function depthOf(
  channels: Lender,
  queue: string,
): Promise<{ messageCount: number; consumerCount: number } | undefined> {
  try {
    return await channels.borrow((channel) => channel.checkQueue(queue));
  } catch (error) {
    if (replyCode(error) === NOT_FOUND) return undefined;
    throw error;
  }
}

export type Comparison =
  | { kind: "agrees" }
  | { kind: "conflicts"; trait: string; current?: string }
  | { kind: "unknown"; reason: string };

/**
 * Compares the `stated` traits with those of a queue or exchange that exists. The broker compares
 * every trait, and names only the first that differs. If that one was not stated, its value is
 * taken from the refusal and the question is asked again.
 */
export async function compare(
  session: Session,
  declare: Declare,
  stated: Arguments,
): Promise<Comparison> {
  const learned: Arguments = {};
  // A comparison creates nothing, and a throttled function makes many. So only one with uncommon
  // arguments opens the connection for declarations.
  const lend = isOrdinary(stated) ? "borrow" : "declare";
  while (true) {
    try {
      await session[lend]((channel) => declare(channel, { ...learned, ...stated }));
      return { kind: "agrees" };
    } catch (error) {
      const code = replyCode(error);
      if (code !== PRECONDITION_FAILED && code !== ACCESS_REFUSED) throw error;
      const reason = replyText(error);
      const [, trait] = /inequivalent arg '(.+?)'/.exec(reason) ?? [];
      // The broker cuts its text at 255 bytes, so after a long name the value is lost.
      const [, current] = / but current is (none|.+')$/s.exec(reason) ?? [];
      const [, value, type] = /^(?:the value )?'(.*?)'(?: of type '(\w+)')?$/s.exec(current) ?? [];
      if (trait in stated) return { kind: "conflicts", trait, current: value ?? current };
      if (value === undefined || trait in learned) return { kind: "unknown", reason };
      learned[trait] = typed(value, type);
    }
  }
}

function typed(value: string, type: string | undefined): Arguments[string] {
  if (type === "longstr") return value;
  if (value === "true" || value === "false") return value === "true";
  return /^-?\d+$/.test(value) ? Number(value) : value;
}
