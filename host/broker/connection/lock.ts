// A lock that all hosts and commands share through the broker. It is an exclusive consumer of an
// exclusive queue, so it is released when its channel closes, even if its holder crashes.

import { ACCESS_REFUSED, NOT_FOUND, RESOURCE_LOCKED } from "../amqp/reply_codes.ts";
import { declareExclusiveQueue } from "../topology/declare.ts";
import { closeChannel, replyCode } from "./connect.ts";
import type { Session } from "./session.ts";

export interface Lock {
  /** Resolves when the lock has ended, as when the broker takes it away. */
  lost: Promise<void>;
  release(): Promise<void>;
}

/** Another connection has the lock's queue, or another channel of this one consumes it. */
const TAKEN = [RESOURCE_LOCKED, ACCESS_REFUSED];

/** Resolves with nothing if someone else has the lock. The broker logs each such try as an error. */
export async function tryLock(session: Session, queue: string): Promise<Lock | undefined> {
  const channel = await session.channel();
  const { promise: lost, resolve } = Promise.withResolvers<void>();
  try {
    await declareExclusiveQueue(channel, queue);
    await channel.consume(queue, () => resolve(), { exclusive: true, noAck: true });
    channel.on("close", () => resolve());
    return { lost, release: () => closeChannel(channel) };
  } catch (error) {
    // Not found: the last holder's queue was being deleted just then.
    const code = replyCode(error) ?? 0;
    if (code === NOT_FOUND || (TAKEN.includes(code) && /exclusive/.test(`${error}`))) {
      return undefined;
    }
    throw error;
  }
}
