// A broker's channel can lose track of a quorum queue's leader, and then never confirms a publish to
// that queue, though its connection is healthy. RabbitMQ 4.0.5 does so if the leader dies just after
// the channel's first publish there.
//
// A queue without a majority is just as silent, and publishing everything again would only fill it
// with duplicates. So the oldest publish alone is repeated, as a probe, on a new channel. Only if the
// broker takes it there is the old channel at fault, and replaced.

import { getLogger } from "@logtape/logtape";
import type { ChannelModel } from "amqplib";
import { readable } from "../../message/bytes.ts";
import { describeTarget } from "../../message/message.ts";
import { onTick } from "../connection/watchdog.ts";
import { ConfirmChannel, type Packet } from "./confirm_channel.ts";

const log = getLogger(["warren", "broker"]);

/** The watchdog's ticks before the first probe. The wait doubles with each further one. */
const CONFIRM_TICKS = 3;

/** A confirm channel that recovers from confirms that never come. */
export function watchedChannel(model: ChannelModel): ConfirmChannel {
  const channel = new ConfirmChannel(model);
  let stall: { packet: Packet; age: number; wait: number; probeAt: number } | undefined;
  const stop = onTick(model, (heldUp) => {
    if (channel.closed) return stop();
    const packet = channel.oldest;
    if (!packet || heldUp) stall = undefined;
    else if (packet !== stall?.packet) {
      // A queue without a majority may nack one publish a minute. That is still the same stall.
      const wait = stall && stall.age >= CONFIRM_TICKS ? stall.wait : CONFIRM_TICKS;
      stall = { packet, age: 0, wait, probeAt: wait };
    } else if (++stall.age === stall.probeAt) {
      stall.probeAt += stall.wait *= 2;
      // It rejects if the connection ends, which the channel's own publishes hear of too.
      probe(model, channel, packet).catch(() => {});
    }
  });
  return channel;
}

async function probe(model: ChannelModel, suspect: ConfirmChannel, packet: Packet): Promise<void> {
  const [exchange, routingKey] = [readable(packet.exchange), readable(packet.routingKey)];
  log.warn("The broker has not confirmed a publish to the {target}. Trying another channel", {
    event: "confirm_overdue",
    target: describeTarget(exchange === "" ? routingKey : { exchange, routingKey }),
  });
  const channel = new ConfirmChannel(model);
  // The confirm may yet come while this channel opens, and the body's owner then frees or reuses it.
  const receipt = await channel.send({ ...packet, body: new Uint8Array(packet.body) });
  channel.close();
  if (receipt.status !== "nacked" && suspect.oldest === packet) suspect.startOver(receipt);
}
