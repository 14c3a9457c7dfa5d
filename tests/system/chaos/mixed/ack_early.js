// Preloaded into a host, this makes it ack each message on arrival: the fault that the checker
// must catch.

import { Consumer } from "../../../../host/broker/consume/consumer.ts";

const { consume } = Consumer.prototype;

Consumer.prototype.consume = function (queue, prefetch, handle) {
  return consume.call(this, queue, prefetch, (delivery) => {
    delivery.ack();
    handle(delivery);
  });
};
