// rabbitmq-client's own Consumer, with noDelay. It acks once the reply is written, unconfirmed.

import { Connection } from "rabbitmq-client";
import { prefetch, queue, ready, url, work } from "./task.js";

const connection = new Connection({ url, noDelay: true });
const consumer = connection.createConsumer(
  { queue, queueOptions: { durable: true }, qos: { prefetchCount: prefetch } },
  (message, reply) => reply(work(message.body)),
);
consumer.on("error", console.error).once("ready", ready);
