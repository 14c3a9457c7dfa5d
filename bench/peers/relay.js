// A consumer that calls the next one, and answers with its reply.

import { Buffer } from "node:buffer";
import { connection, consume } from "./consumer.js";
import { task } from "./task.js";

const channel = await connection.createChannel();
const { queue: replyTo } = await channel.assertQueue("", { exclusive: true });
const waiting = new Map();
let lastId = 0;

await channel.consume(replyTo, ({ content, properties: { correlationId } }) => {
  waiting.get(correlationId)(JSON.parse(content));
  waiting.delete(correlationId);
}, { noAck: true });

await consume((input, { contentType }) =>
  new Promise((resolve) => {
    const correlationId = String(++lastId);
    waiting.set(correlationId, resolve);
    const body = Buffer.from(JSON.stringify(input));
    channel.sendToQueue(task.next, body, { contentType, correlationId, replyTo });
  })
);
