import type { Channel } from "amqplib";
import { closeChannel } from "../../connection/connect.ts";
import type { Session } from "../../connection/session.ts";

/** Consumers that have no credit, and so are never sent a message. Make one call at a time. */
export interface IdleConsumers {
  /** Once the broker has refused one of them, all have ended. */
  readonly ended: boolean;
  has(queue: string): boolean;
  add(queue: string): Promise<void>;
  remove(queue: string): Promise<void>;
  close(): void;
}

/** What RabbitMQ 3's AMQP 1.0 plugin passes for a new link. It is ignored with any other types. */
const NO_CREDIT = { "x-credit": { credit: { "!": "long", value: 0 }, drain: false } };

/** For RabbitMQ 3, where AMQP 0-9-1 can state a consumer's credit. */
export class IdleChannel implements IdleConsumers {
  ended = false;
  readonly #channel: Channel;
  readonly #tags = new Map<string, string>();

  static async open(session: Session): Promise<IdleChannel> {
    return new IdleChannel(await session.channel());
  }

  private constructor(channel: Channel) {
    this.#channel = channel.on("close", () => this.ended = true);
  }

  has(queue: string): boolean {
    return !this.ended && this.#tags.has(queue);
  }

  async add(queue: string): Promise<void> {
    const cancelled = (): void => void this.#tags.delete(queue);
    const { consumerTag } = await this.#channel.consume(queue, cancelled, { arguments: NO_CREDIT });
    this.#tags.set(queue, consumerTag);
  }

  async remove(queue: string): Promise<void> {
    const tag = this.#tags.get(queue);
    if (tag && this.#tags.delete(queue)) await this.#channel.cancel(tag);
  }

  close(): void {
    this.ended = true;
    closeChannel(this.#channel);
  }
}
