import { Buffer } from "node:buffer";
import amqp from "amqplib";
import { until, WAIT_LIMIT } from "./wait.js";

/**
 * Someone else on the broker, using plain amqplib and none of Warren's code. A body that is a string
 * or bytes goes unlabelled; anything else goes as JSON.
 */
export async function peer(url) {
  const connection = await amqp.connect(url, { noDelay: true });
  connection.on("error", () => {});
  const channel = await connection.createConfirmChannel();
  channel.on("error", () => {});
  const { queue: replyQueue } = await channel.assertQueue("", { exclusive: true });
  const replies = [];
  const waiting = new Map();
  await channel.consume(replyQueue, (message) => {
    if (!message) return;
    replies.push(readable(message));
    waiting.get(message.properties.correlationId)?.(replies.at(-1));
  }, { noAck: true });

  /** `target` is a queue, or `[exchange, routingKey]`. Resolves once the broker has confirmed. */
  const send = (target, body = "", properties = {}) => {
    const [exchange, key] = Array.isArray(target) ? target : ["", target];
    const raw = typeof body === "string" || body instanceof Uint8Array;
    const labelled = raw ? properties : { contentType: "application/json", ...properties };
    return new Promise((resolve, reject) => {
      const content = Buffer.from(raw ? body : JSON.stringify(body));
      channel.publish(
        exchange,
        key,
        content,
        labelled,
        (error) => error ? reject(error) : resolve(),
      );
    });
  };

  return {
    connection,
    channel,
    replyQueue,
    /** Every reply so far, duplicates included. */
    replies,
    send,
    async call(target, body, properties = {}) {
      const { correlationId = crypto.randomUUID() } = properties;
      const { promise, resolve, reject } = Promise.withResolvers();
      waiting.set(correlationId, resolve);
      const timer = setTimeout(() => reject(new Error(`No reply from ${target}`)), WAIT_LIMIT);
      try {
        await send(target, body, { replyTo: replyQueue, ...properties, correlationId });
        return await promise;
      } finally {
        clearTimeout(timer);
        waiting.delete(correlationId);
      }
    },
    /** Waits for a message in a queue that exists, and removes it. */
    async take(queue) {
      return readable(
        await until(`a message in ${queue}`, () => channel.get(queue, { noAck: true })),
      );
    },
    /** Declares a durable queue, and gathers all that arrives there in the returned array. */
    async collect(queue) {
      const messages = [];
      await channel.assertQueue(queue);
      await channel.consume(queue, (message) => message && messages.push(readable(message)), {
        noAck: true,
      });
      return messages;
    },
    /** How many messages are ready in a queue that exists. */
    depth: async (queue) => (await channel.checkQueue(queue)).messageCount,
    [Symbol.asyncDispose]: () => connection.close().catch(() => {}),
  };
}

/** An amqplib message, with `text`, `json`, `headers` and an error reply's code as `error`. */
export function readable(message) {
  const headers = message.properties.headers ?? {};
  return {
    ...message,
    headers,
    text: message.content.toString(),
    error: headers["warren-error"],
    get json() {
      return JSON.parse(this.text);
    },
  };
}
