// The baseline: what a careful person writes by hand. The reply is confirmed before the ack.

import { Buffer } from "node:buffer";
import process from "node:process";
import amqp from "amqplib";
import { prefetch, queue, ready, url, work } from "./task.js";

const connection = await amqp.connect(url, { noDelay: true });
const channel = await connection.createConfirmChannel();
await channel.prefetch(prefetch);
await channel.consume(queue, (message) => {
  const { contentType, correlationId, replyTo } = message.properties;
  const json = contentType === "application/json";
  const result = work(json ? JSON.parse(message.content) : message.content);
  if (!replyTo) return channel.ack(message);
  const body = json ? Buffer.from(JSON.stringify(result)) : result;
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
