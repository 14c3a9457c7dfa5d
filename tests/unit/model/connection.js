// Stands where amqplib's connection does, in front of `Queues`. Everything takes time on the way, in
// both directions, and what is on the way is lost when the connection is cut.

import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import {
  BASIC,
  FRAME,
  FRAME_HEAD,
  Framing,
  HEADER_PREFIX,
} from "../../../host/broker/amqp/framing.ts";
import { listenerOf } from "../../../host/broker/amqp/wire.ts";
import { startWatchdog } from "../../../host/broker/connection/watchdog.ts";
import { readable, Reader } from "../../../host/message/bytes.ts";
import { decodeProperties, encodeProperties } from "../../../host/message/properties.ts";
import { fieldsOf, joinTable, splitTable } from "../../../host/message/table.ts";

const refusal = (code, text) => Object.assign(new Error(text), { code });

/** `onAck` sees each message that is acked, just after it has left its queue. */
export function connection(queues, latency, onAck) {
  const channels = new Map();
  const model = new EventEmitter();
  let [isCut, lastChannel] = [false, 0];
  const direction = (last = 0) => (step) => {
    last = Math.max(last, performance.now() + latency());
    setTimeout(() => isCut || step(), last - performance.now());
  };
  const [toBroker, toClient] = [direction(), direction()];

  const framing = new Framing();
  const write = (bytes) => {
    const copy = bytes.slice();
    toBroker(() => {
      framing.feed(copy);
      for (let frame; (frame = framing.next());) channels.get(frame.channel)?.receive(frame);
    });
  };
  const cut = () => {
    if (isCut) return;
    isCut = true;
    for (const channel of channels.values()) channel.drop();
    for (const channel of channels.values()) channel.end();
    queues.deleteExclusive(model);
    model.emit("close");
  };
  const internals = {
    frameMax: 131_072,
    serverProperties: { version: "3.10.8" },
    stream: { write, destroy: cut, isPaused: () => false },
    channels: [],
  };

  function open() {
    const channel = Object.assign(new EventEmitter(), { ch: ++lastChannel, connection: internals });
    const [unacked, consumers, pending] = [new Map(), new Map(), new Set()];
    let [prefetch, lastTag, published, ended, closing, publishing] = [0, 0, 0, false, false];

    const request = (work) =>
      new Promise((resolve, reject) => {
        if (ended || closing) return reject(new Error("Channel closed"));
        pending.add(reject);
        toBroker(() => {
          try {
            const answer = work();
            toClient(() => resolve(answer));
          } catch (error) {
            if (typeof error.code !== "number") throw error;
            drop();
            toClient(() => end(error));
          }
        });
      });
    const drop = () => {
      const touched = new Set([...unacked.values()].map(({ message }) => message.queue));
      for (const tag of consumers.keys()) cancel(tag);
      for (const { message } of unacked.values()) queues.takeBack(message);
      unacked.clear();
      for (const queue of touched) queues.deliver(queue);
    };
    const end = (error) => {
      if (ended) return;
      ended = true;
      channels.delete(channel.ch);
      for (const reject of pending) reject(error ?? new Error("Channel ended"));
      if (error) channel.emit("error", error);
      channel.emit("close");
    };
    const cancel = (tag) => {
      const { queue } = consumers.get(tag) ?? {};
      if (queue) queue.consumers = queue.consumers.filter((one) => one !== consumers.get(tag));
      if (queue?.owner) queues.delete(queue.name);
      consumers.delete(tag);
    };
    const find = (name) => {
      const queue = queues.get(name);
      if (!queue) throw refusal(404, `NOT_FOUND - no queue '${name}' in vhost '/'`);
      if ((queue.owner ?? model) !== model) throw refusal(405, "cannot obtain exclusive access");
      return queue;
    };
    const settle = (tag, work) => {
      const { message, consumer } = unacked.get(tag) ?? assert.fail(`Tag ${tag} was settled twice`);
      unacked.delete(tag);
      work(message);
      consumer.credit++;
      queues.deliver(message.queue);
    };
    const ack = (message) => {
      queues.remove(message);
      onAck(message);
    };

    function receive({ type, bytes }) {
      if (type === FRAME.header) {
        publishing.properties = decodeProperties(bytes.slice(FRAME_HEAD + HEADER_PREFIX, -1));
      } else if (type === FRAME.body) {
        const { routingKey, mandatory, properties } = publishing;
        const [body, tag] = [bytes.slice(), ++published];
        const routed = queues.publish(readable(routingKey), { properties, body });
        toClient(() => {
          const { returned, confirmed } = listenerOf(channel);
          if (!routed && mandatory) {
            returned({ routingKey, properties: encodeProperties(properties), body });
          }
          confirmed(tag, false, true);
        });
      } else {
        const reader = new Reader(bytes, FRAME_HEAD + 2);
        const method = reader.u16();
        if (method === BASIC.publish) {
          reader.u16();
          reader.short();
          return void (publishing = { routingKey: reader.short().slice(), mandatory: reader.u8() });
        }
        const [tag, flags] = [reader.u64(), reader.u8()];
        if (method === BASIC.nack) return settle(tag, (message) => queues.takeBack(message));
        const earlier = flags & 1 ? [...unacked.keys()].filter((each) => each < tag) : [];
        for (const each of [...earlier, tag]) settle(each, ack);
      }
    }

    function subscribe(name, { consumerTag = "only", exclusive }) {
      const queue = find(name);
      if (exclusive && queue.consumers.length > 0) throw refusal(403, "in exclusive use");
      const take = (message) => {
        const { properties, body, returns } = message;
        const tag = ++lastTag;
        unacked.set(tag, { message, consumer });
        const counted = returns > 0 && queue.type === "quorum";
        const count = counted ? fieldsOf({ "x-delivery-count": returns }) : [];
        const headers = joinTable([...splitTable(properties.headers), ...count]);
        const arrived = { exchange: "", routingKey: name, redelivered: returns > 0, body };
        toClient(() =>
          listenerOf(channel)?.delivered?.(
            { ...arrived, properties: { ...properties, headers } },
            tag,
          )
        );
      };
      const consumer = { queue, take, credit: prefetch || Infinity };
      consumers.set(consumerTag, consumer);
      queue.consumers.push(consumer);
      queues.deliver(queue);
      return { consumerTag };
    }

    function declare(name, { exclusive, arguments: traits = {} }) {
      const type = traits["x-queue-type"] ?? "classic";
      if (!queues.get(name)) queues.declare(name, type, exclusive ? model : undefined);
      if (find(name).type === type) return;
      throw refusal(406, `inequivalent arg 'x-queue-type' but current is '${find(name).type}'`);
    }

    channels.set(channel.ch, { receive, drop, end });
    return request(() =>
      Object.assign(channel, {
        prefetch: (count) => request(() => prefetch = count),
        consume: (name, _, options) => request(() => subscribe(name, options)),
        cancel: (tag) => request(() => cancel(tag)),
        assertQueue: (name, options) => request(() => declare(name, options)),
        checkQueue: (name) =>
          request(() => {
            const { returned, fresh, consumers: { length: consumerCount } } = find(name);
            return { messageCount: returned.length + fresh.length, consumerCount };
          }),
        close() {
          const closed = request(drop).then(() => end());
          closing = true;
          return closed;
        },
      })
    );
  }

  const createChannel = () => isCut ? Promise.reject(new Error("Connection closed")) : open();
  startWatchdog(model, 0);
  return Object.assign(model, {
    connection: internals,
    createChannel,
    createConfirmChannel: createChannel,
    close: () => new Promise((resolve) => setTimeout(() => resolve(cut()), 0)),
  });
}
