// One bad publish closes its channel and takes every unconfirmed publish there with it. So each
// exchange has a channel of its own, and a publish that might be refused for its size goes alone.

import type { ChannelModel } from "amqplib";
import pLimit from "p-limit";
import type { Text } from "../../api/message.ts";
import { isShort } from "../../message/bytes.ts";
import type { Content } from "../../message/message.ts";
import { encodeProperties } from "../../message/properties.ts";
import { NOT_FOUND } from "../amqp/reply_codes.ts";
import { maxPropertyBytesOf } from "../amqp/wire.ts";
import type { ConfirmChannel, Packet, Receipt } from "./confirm_channel.ts";
import { watchedChannel } from "./lost_confirms.ts";

/** A body up to this size is taken to be below any broker's `max_message_size`. */
export const SMALL_BODY = 16 * 1024;

/** Idle channels are closed beyond this many, since callers choose exchanges too. */
const MAX_CHANNELS = 64;

/** AMQP's "content too large". */
export const TOO_LARGE = 311;

export class Publisher {
  /** The most bytes of properties that a message can have. */
  readonly maxPropertyBytes: number;
  readonly #model: ChannelModel;
  readonly #channels = new Map<string, ConfirmChannel>();
  readonly #soloChannels = pLimit(8);
  #largestAccepted = SMALL_BODY;

  constructor(model: ChannelModel) {
    this.#model = model;
    this.maxPropertyBytes = maxPropertyBytesOf(model);
  }

  /** Resolves with the broker's answer. Rejects with `Disconnected` if there will be none. */
  send(
    exchange: string,
    routingKey: Text,
    { properties: given, body }: Content,
    mandatory: boolean,
  ): Promise<Receipt> {
    let properties: Uint8Array;
    try {
      properties = encodeProperties(given);
    } catch (error) {
      return Promise.reject(error);
    }
    // A name from a caller can grow past 255 bytes when bytes that are not UTF-8 are replaced.
    if (!isShort(exchange) || !isShort(routingKey)) {
      return refuse(NOT_FOUND, "no name is that long");
    }
    if (properties.length > this.maxPropertyBytes) {
      const sizes = `${properties.length} bytes, and ${this.maxPropertyBytes} fit`;
      return refuse(TOO_LARGE, `its headers take ${sizes}`);
    }
    const packet = { exchange, routingKey, mandatory, properties, body };
    if (body.length > this.#largestAccepted) return this.#sendAlone(packet);
    return this.#channelFor(exchange).send(packet).then((receipt) =>
      // A missing exchange is missing for the whole channel.
      receipt.status !== "refused" || receipt.alone || receipt.code === NOT_FOUND
        ? receipt
        : this.#sendAlone(packet)
    );
  }

  #sendAlone(packet: Packet): Promise<Receipt> {
    return this.#soloChannels(async () => {
      const channel = watchedChannel(this.#model);
      const receipt = await channel.send(packet);
      channel.close();
      if (receipt.status !== "refused") {
        this.#largestAccepted = Math.max(this.#largestAccepted, packet.body.length);
      } else if (/message size/.test(receipt.reason)) return { ...receipt, code: TOO_LARGE };
      return receipt;
    });
  }

  #channelFor(exchange: string): ConfirmChannel {
    const known = this.#channels.get(exchange);
    if (known && !known.closed) return known;
    for (const [name, channel] of this.#channels) {
      if (!channel.closed && !(channel.idle && this.#channels.size >= MAX_CHANNELS)) continue;
      channel.close();
      this.#channels.delete(name);
    }
    const channel = watchedChannel(this.#model);
    this.#channels.set(exchange, channel);
    return channel;
  }
}

function refuse(code: number, reason: string): Promise<Receipt> {
  return Promise.resolve({ status: "refused", code, reason, alone: true });
}
