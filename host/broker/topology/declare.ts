// How a queue or an exchange is declared. The caller chooses the channel, and so the connection:
// `Session.declare` for what may be created, and the owner's own for an exclusive queue.

import type { Channel } from "amqplib";
import type { Arguments } from "../../api/config.ts";

/** Declares one thing from a flat record of `durable`, `auto_delete`, `type` and its arguments. */
export type Declare = (channel: Channel, traits: Arguments) => Promise<unknown>;

export function queueNamed(name: string): Declare {
  return (channel, { durable = true, auto_delete, ...others }) =>
    channel.assertQueue(name, { durable: !!durable, autoDelete: !!auto_delete, arguments: others });
}

/** `defaults` stand for the traits that a declaration leaves out. */
export function exchangeNamed(name: string, defaults: Arguments = {}): Declare {
  return (channel, traits) => {
    const { type, durable = true, auto_delete, internal, ...others } = { ...defaults, ...traits };
    return channel.assertExchange(name, String(type), {
      durable: !!durable,
      autoDelete: !!auto_delete,
      internal: !!internal,
      arguments: others,
    });
  };
}

/** The queue belongs to `channel`'s connection, and ends with that or with its last consumer. */
export async function declareExclusiveQueue(
  channel: Channel,
  name: string,
  traits?: Arguments,
): Promise<void> {
  const lifetime = { exclusive: true, autoDelete: true, durable: false };
  await channel.assertQueue(name, { ...lifetime, arguments: traits });
}
