// Rascal, with noDelay and a channel pool that never has to grow. Confirmed before the ack.

import rascal from "rascal";
import { prefetch, queue, ready, url, work } from "./task.js";

const broker = await rascal.BrokerAsPromised.create(rascal.withDefaultConfig({
  vhosts: {
    "/": {
      connection: { url, socketOptions: { noDelay: true } },
      publicationChannelPools: { confirmPool: { min: 5, max: 5, autostart: true } },
      queues: { [queue]: { assert: false } },
      publications: { reply: { exchange: "", confirm: true } },
      subscriptions: { work: { queue, prefetch } },
    },
  },
}));
broker.on("error", console.error);

const subscription = await broker.subscribe("work");
subscription.on("error", console.error).on("message", async (message, input, settle) => {
  const { correlationId, replyTo } = message.properties;
  const overrides = { routingKey: replyTo, options: { correlationId, persistent: false } };
  const publication = await broker.publish("reply", work(input), overrides);
  publication.on("success", () => settle()).on("error", settle);
});
ready();
