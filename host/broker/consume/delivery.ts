import type { Release } from "../../async/keyed_lock.ts";
import type { Received } from "../../message/message.ts";
import type { Session } from "../connection/session.ts";
import type { AckWindow } from "./ack_timeout.ts";
import type { Copyable } from "./delivery_limit.ts";

/** What a delivery needs of its consumer. */
export interface DeliveryOwner extends Pick<Delivery, "session" | "signal" | "stopping"> {
  isUnsettled(tag: number): boolean;
  ack(tag: number): void;
  requeue(delivery: Delivery): Promise<void>;
  retain(): Release;
  sendAcks(): Promise<void>;
}

/** An unacked message. Its delivery tag is valid only on the channel that delivered it. */
export class Delivery implements Copyable {
  /** Set if later messages must not be acked until this one's ack has reached its queue. */
  flushAck?: () => Promise<void>;

  constructor(
    readonly message: Received,
    readonly tag: number,
    private readonly from: DeliveryOwner,
    readonly ackWindow?: AckWindow,
  ) {}

  get session(): Session {
    return this.from.session;
  }

  /**
   * Aborts when the channel closes. The broker then requeues the message, and an ack does nothing.
   */
  get signal(): AbortSignal {
    return this.from.signal;
  }

  /**
   * Aborts when the consumer is cancelled. A message that has not started should then be requeued.
   */
  get stopping(): AbortSignal {
    return this.from.stopping;
  }

  get settled(): boolean {
    return !this.from.isUnsettled(this.tag);
  }

  ack(): void {
    this.from.ack(this.tag);
  }

  /**
   * Acks a message whose work goes on, and resolves once the broker has read the ack or the channel
   * has closed. The channel is kept open until the release, as for an unacked message.
   */
  async ackEarly(): Promise<Release> {
    const release = this.from.retain();
    this.ack();
    await (this.flushAck?.() ?? this.from.sendAcks());
    return release;
  }

  /** Always requeue through this method, which protects the message from a delivery limit. */
  requeue(): Promise<void> {
    return this.from.requeue(this);
  }
}
