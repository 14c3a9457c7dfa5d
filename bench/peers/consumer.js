// What a careful person writes by hand around a handler that awaits: the reply is confirmed before
// the ack.

import { Buffer } from "node:buffer";
import process from "node:process";
import amqp from "amqplib";
import { prefetch, queue, ready, url } from "./task.js";

export const connection = await amqp.connect(url, { noDelay: true });

/** `handle` gets the parsed body and the message's properties. */
export async function consume(handle) {
  const channel = await connection.createConfirmChannel();
  await channel.prefetch(prefetch);
  await channel.consume(queue, async (message) => {
    const { contentType, correlationId, replyTo } = message.properties;
    const result = await handle(JSON.parse(message.content), message.properties);
    const body = Buffer.from(JSON.stringify(result));
    channel.sendToQueue(replyTo, body, { contentType, correlationId }, (error) => {
      if (error) channel.nack(message);
      else channel.ack(message);
    });
  });
  process.once(
    "SIGTERM",
    () => channel.waitForConfirms().then(() => channel.close()).then(process.exit),
  );
  ready();
}
