import type { Socket } from "node:net";
import type { Channel } from "amqplib";

/**
 * The socket under a channel, to stop reading from it for a while. RabbitMQ has no prefetch in
 * bytes, so TCP's backpressure is the only bound on them. A pause holds up the whole connection.
 */
export function inflowOf(channel: Channel): Pick<Socket, "pause" | "resume"> {
  return (channel.connection as unknown as { stream: Socket }).stream;
}
