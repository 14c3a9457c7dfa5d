import type { Channel, ChannelModel } from "amqplib";
import type { Text } from "../../api/message.ts";
import { InFlightMap } from "../../async/in_flight_map.ts";
import { FrameWriter, listen } from "../amqp/wire.ts";
import { closeChannel, openChannel, replyCode, replyText } from "../connection/connect.ts";
import { Returns, type Unconfirmed } from "./returns.ts";

/** What became of a publish. */
export type Receipt =
  /** The broker acked the publish. Unless it was mandatory, it may have reached no queue. */
  | { status: "confirmed" }
  /** A mandatory publish was unroutable. */
  | { status: "returned" }
  /** A queue is full or failing. */
  | { status: "nacked" }
  /** The broker closed the channel. `alone`: no other publish can have been the cause. */
  | { status: "refused"; code: number; reason: string; alone: boolean };

/** The connection or channel closed, so the result of its pending operations is unknown. */
export class Disconnected extends Error {
  override name = "Disconnected";
}

export interface Packet {
  exchange: Text;
  routingKey: Text;
  mandatory: boolean;
  properties: Uint8Array;
  body: Uint8Array;
}

interface Pending extends Unconfirmed {
  packet: Packet;
  resolve(receipt: Receipt): void;
  reject(error: Error): void;
}

const CONFIRMED: Receipt = { status: "confirmed" };

/** One confirm channel. It takes publishes at once, and writes them in order as the socket has room. */
export class ConfirmChannel {
  readonly #model: ChannelModel;
  readonly #pending = new InFlightMap<number, Pending>();
  #returns = new Returns();
  #nextTag = 1;
  /** The tag of the first publish that has not been written. */
  #nextWrite = 1;
  #state:
    | { kind: "opening" }
    | { kind: "open"; channel: Channel; frames: FrameWriter }
    | { kind: "closed" } = { kind: "opening" };

  constructor(model: ChannelModel) {
    this.#model = model;
    this.#open();
  }

  get closed(): boolean {
    return this.#state.kind === "closed";
  }

  get idle(): boolean {
    return this.#pending.size === 0;
  }

  /** The publish that has waited longest for its confirm. Undefined unless the channel is open. */
  get oldest(): Packet | undefined {
    return this.#state.kind === "open" ? this.#pending.first?.value.packet : undefined;
  }

  send(packet: Packet): Promise<Receipt> {
    return new Promise((resolve, reject) => {
      this.#pending.set(this.#nextTag++, { packet, returned: false, resolve, reject });
      this.#write();
    });
  }

  /** Only for an idle channel. */
  close(): void {
    if (this.#state.kind === "open") {
      const { channel, frames } = this.#state;
      listen(channel, {});
      frames.close();
      closeChannel(channel);
    }
    this.#state = { kind: "closed" };
  }

  /** Gives the `oldest` publish this receipt, and repeats the others, in order, on a new channel. */
  startOver(receipt: Receipt): void {
    const [oldest, ...others] = this.#pending.values();
    this.#pending.clear();
    this.close();
    this.#returns = new Returns();
    this.#nextTag = this.#nextWrite = 1;
    for (const one of others) this.#pending.set(this.#nextTag++, { ...one, returned: false });
    this.#open();
    oldest.resolve(receipt);
  }

  #open(): void {
    this.#state = { kind: "opening" };
    openChannel(this.#model, true).then((channel) => this.#opened(channel), () => this.#closed());
  }

  #opened(channel: Channel): void {
    if (this.closed) return void closeChannel(channel);
    let refusal: unknown;
    channel.on("error", (error) => refusal = error);
    channel.on("close", () => {
      if (this.#state.kind === "open" && this.#state.channel === channel) this.#closed(refusal);
    });
    listen(channel, {
      returned: (message) => this.#returns.flagReturned(message, this.#pending, this.#nextWrite),
      confirmed: (tag, multiple, accepted) => this.#confirmed(tag, multiple, accepted),
    });
    const frames = new FrameWriter(channel, { sent: () => this.#write() });
    this.#state = { kind: "open", channel, frames };
    this.#write();
  }

  #write(): void {
    if (this.#state.kind !== "open") return;
    const { frames } = this.#state;
    while (this.#nextWrite < this.#nextTag && frames.hasRoom) {
      const { packet } = this.#pending.get(this.#nextWrite++)!;
      frames.publish(
        packet.exchange,
        packet.routingKey,
        packet.mandatory,
        packet.properties,
        packet.body,
      );
    }
  }

  #confirmed(upTo: number, multiple: boolean, accepted: boolean): void {
    if (!multiple) return this.#resolve(upTo, accepted);
    for (let oldest; (oldest = this.#pending.first) && oldest.key <= upTo;) {
      this.#resolve(oldest.key, accepted);
    }
  }

  #resolve(tag: number, accepted: boolean): void {
    const pending = this.#pending.get(tag);
    if (!pending) return;
    this.#pending.delete(tag);
    this.#returns.forget(pending);
    if (!accepted) pending.resolve({ status: "nacked" });
    else pending.resolve(pending.returned ? { status: "returned" } : CONFIRMED);
  }

  #closed(refusal?: unknown): void {
    this.#state = { kind: "closed" };
    const code = replyCode(refusal);
    const alone = this.#pending.size === 1;
    for (const { resolve, reject } of this.#pending.values()) {
      if (code) resolve({ status: "refused", code, reason: replyText(refusal), alone });
      else reject(new Disconnected("The connection to the broker was lost"));
    }
    this.#pending.clear();
  }
}
