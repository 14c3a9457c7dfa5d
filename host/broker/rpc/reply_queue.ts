// Direct reply-to would tie every call to one publishing channel, which any one call to a missing
// exchange could close. So each session that calls or streams has a queue for what comes back.

import { InFlightMap } from "../../async/in_flight_map.ts";
import { NO_BYTES, readable, utf8 } from "../../message/bytes.ts";
import type { Content } from "../../message/message.ts";
import { listen } from "../amqp/wire.ts";
import { closeChannel } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { declareExclusiveQueue } from "../topology/declare.ts";
import { replyQueue } from "../topology/names.ts";

export interface ReplyQueue {
  session: Session;
  queue: string;
  /** `queue`, encoded once for all the messages that carry it. */
  replyTo: Uint8Array;
  /** The calls and streams that wait on it, by `correlationId`. */
  waiting: InFlightMap<string, { receive(message: Content): void; fail(error: Error): void }>;
}

/** The `type` of a stream's messages starts with this. See stream_link.ts. */
export const STREAM_TYPE = "warren.stream.";
export const GONE = `${STREAM_TYPE}gone`;

const opened = new WeakMap<Session, Promise<ReplyQueue>>();

export function replyQueueOf(session: Session): Promise<ReplyQueue> {
  let replies = opened.get(session);
  if (!replies) {
    opened.set(session, replies = open(session));
    replies.catch(() => opened.delete(session));
  }
  return replies;
}

export function isReplyQueue(name: string | undefined): name is string {
  return !!name?.startsWith(replyQueue(""));
}

async function open(session: Session): Promise<ReplyQueue> {
  const queue = replyQueue(crypto.randomUUID());
  const replies: ReplyQueue = { session, queue, replyTo: utf8(queue), waiting: new InFlightMap() };
  const channel = await session.channel();
  channel.on("close", () => {
    opened.delete(session);
    const error = new Error("the connection was lost before the reply came");
    for (const { fail } of replies.waiting.values()) fail(error);
  });
  await declareExclusiveQueue(channel, queue);
  listen(channel, {
    delivered(message): void {
      const waiter = replies.waiting.get(readable(message.properties.correlationId ?? ""));
      // A late or duplicate reply finds no one waiting.
      if (waiter) waiter.receive(message);
      else answerStray(session, message);
    },
  });
  await channel.consume(queue, () => closeChannel(channel), { noAck: true });
  return replies;
}

/** Tells the sender of a stream's message that no one is here for it. */
function answerStray(session: Session, { properties }: Content): void {
  const [type, queue] = [readable(properties.type), readable(properties.replyTo)];
  if (!type?.startsWith(STREAM_TYPE) || !isReplyQueue(queue)) return;
  sayGone(session, { queue, id: readable(properties.messageId) });
}

/** One end of a stream. */
export interface Address {
  queue: string;
  id?: string;
}

/** If this is lost, the other end finds out at its next ping. */
export function sayGone({ publisher }: Session, { queue, id }: Address): void {
  const properties = { type: GONE, correlationId: id };
  publisher.send("", queue, { properties, body: NO_BYTES }, false).catch(() => {});
}
