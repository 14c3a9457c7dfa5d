// The rules by which RabbitMQ's queues hand out messages and take them back.

import { unwrap } from "../../../host/broker/delay/delay.ts";

/** As a policy on all queues would set it. */
const DELIVERY_LIMIT = 3;

export class Queues {
  /** What a quorum queue has dropped at its delivery limit. */
  dropped = [];
  #queues = new Map();
  #delayed = new Set();
  #sequence = 0;

  get(name) {
    return this.#queues.get(name);
  }

  declare(name, type, owner) {
    this.#queues.set(name, { name, type, owner, returned: [], fresh: [], consumers: [] });
  }

  delete(name) {
    this.#queues.delete(name);
  }

  deleteExclusive(connection) {
    for (const { name, owner } of this.#queues.values()) {
      if (owner === connection) this.delete(name);
    }
  }

  /** False if there is no such queue. */
  publish(name, { properties, body }) {
    if (name.startsWith("warren.delay.")) {
      const { target, content, due } = unwrap({ properties, body }, "guest");
      this.#delayed.add(content);
      setTimeout(() => {
        this.#delayed.delete(content);
        this.publish(target, content);
      }, due - Date.now());
      return true;
    }
    const queue = this.get(name);
    queue?.fresh.push({ queue, properties, body, returns: 0, sequence: this.#sequence++ });
    if (queue) this.deliver(queue);
    return !!queue;
  }

  /** Every message of these queues that is ready, unacked or waiting for a delay. */
  contentsOf(...names) {
    const queues = names.flatMap((name) => this.get(name) ?? []);
    return [
      ...this.#delayed,
      ...queues.flatMap(({ returned, fresh, unacked = [] }) => [...returned, ...fresh, ...unacked]),
    ];
  }

  deliver(queue) {
    while (queue.returned.length + queue.fresh.length > 0) {
      const index = queue.consumers.findIndex(({ credit }) => credit > 0);
      if (index < 0) return;
      const [consumer] = queue.consumers.splice(index, 1);
      queue.consumers.push(consumer);
      const message = queue.returned.shift() ?? queue.fresh.shift();
      (queue.unacked ??= new Set()).add(message);
      consumer.credit--;
      consumer.take(message);
    }
  }

  remove(message) {
    message.queue.unacked.delete(message);
  }

  /** A classic queue puts it back in its place, and a quorum queue behind others that came back. */
  takeBack(message) {
    const { queue } = message;
    this.remove(message);
    if (++message.returns > DELIVERY_LIMIT && queue.type === "quorum") {
      return void this.dropped.push(message);
    }
    queue.returned.push(message);
    if (queue.type === "classic") queue.returned.sort((a, b) => a.sequence - b.sequence);
  }
}
