// The queue on which one host, or one command, hears the others. It ends with its connection.

import { randomBytes } from "node:crypto";
import type { Channel } from "amqplib";
import { readable } from "../../message/bytes.ts";
import { listen } from "../amqp/wire.ts";
import { closeChannel } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { declareExclusiveQueue, exchangeNamed } from "../topology/declare.ts";
import { FLEET_EXCHANGE, hostQueue } from "../topology/names.ts";
import type { Sender } from "./fleet_connection.ts";

/** A host that is frozen must not fill the broker. */
const BOUNDS = { "x-queue-type": "classic", "x-max-length": 1000, "x-message-ttl": 10_000 };

/** Any other `replyTo` would have hosts publish to a queue of the sender's choice. */
const HOST_QUEUE = new RegExp(`^${RegExp.escape(hostQueue(""))}[0-9a-f]{12}$`);

/** `from` is the sender's own queue. */
export type Receiver = (body: Uint8Array, from: string) => void;

export class HostQueue {
  readonly session: Session;
  readonly sender: Sender;
  /** Resolves when nothing more will arrive. */
  readonly ended: Promise<void>;
  readonly name: string = hostQueue(randomBytes(6).toString("hex"));
  readonly #channel: Channel;

  /** Without `subscribes`, it gets only what is sent to it alone. */
  static async open(
    session: Session,
    sender: Sender,
    subscribes: boolean,
    receive: Receiver,
  ): Promise<HostQueue> {
    const channel = await session.channel();
    const queue = new HostQueue(session, sender, channel);
    listen(channel, {
      delivered: ({ body, properties }) => {
        const from = readable(properties.replyTo) ?? "";
        if (HOST_QUEUE.test(from)) receive(body, from);
      },
    });
    try {
      await exchangeNamed(FLEET_EXCHANGE)(channel, { type: "fanout" });
      await declareExclusiveQueue(channel, queue.name, BOUNDS);
      await channel.consume(queue.name, () => queue.close(), { noAck: true });
      if (subscribes) await channel.bindQueue(queue.name, FLEET_EXCHANGE, "");
      return queue;
    } catch (error) {
      // A login that may declare and not consume would otherwise leave a queue at each attempt.
      await session.borrow((other) => other.deleteQueue(queue.name)).catch(() => {});
      await queue.close();
      throw error;
    }
  }

  private constructor(session: Session, sender: Sender, channel: Channel) {
    this.session = session;
    this.sender = sender;
    this.#channel = channel;
    this.ended = new Promise((resolve) => channel.once("close", () => resolve()));
  }

  /**
   * Sends to one host's queue, or else to all. False if no queue is there to take it. Rejects if the
   * broker refuses it, and waits for as long as an alarm lasts.
   */
  async send(body: Uint8Array, to?: string): Promise<boolean> {
    const content = { body, properties: { replyTo: this.name } };
    const exchange = to === undefined ? FLEET_EXCHANGE : "";
    const receipt = await this.sender.publisher.send(exchange, to ?? "", content, true);
    if (receipt.status === "refused") throw new Error(receipt.reason);
    return receipt.status !== "returned";
  }

  close(): Promise<void> {
    return closeChannel(this.#channel);
  }
}
