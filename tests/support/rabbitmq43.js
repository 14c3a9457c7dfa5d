// How RabbitMQ 4.3 treats slow consumers, played by a proxy in front of an older broker.

import { Buffer } from "node:buffer";
import { hex, short } from "./broker_frames.js";
import { proxy } from "./proxy.js";

const CHANNEL_OPEN = "0014000a";
const CHANNEL_CLOSE = "00140028";
const CONSUME = "003c0014";
const CANCEL = "003c001e";
const DELIVER = "003c003c";
const ACK = "003c0050";
const REJECT = "003c005a";
const NACK = "003c0078";

const ARGUMENT = short("x-consumer-timeout");

const method = (id, ...fields) => Buffer.concat([hex(id), ...fields.map((f) => Buffer.from(f))]);
const shortAt = (bytes, at) => bytes.toString("utf8", at + 1, at + 1 + bytes[at]);

/**
 * When a message of one of the `quorum` queues goes unacked for `timeout` milliseconds, its
 * consumer's messages go back and the consumer is cancelled, on a channel that stays open. The
 * `classic` queues refuse the argument `x-consumer-timeout`. `consumes` lists every request to
 * consume as `{ queue, timeout }`.
 */
export async function rabbitmq43(vhost, { quorum, classic, timeout }) {
  const consumes = [];
  const timers = new Set();

  const intercept = (inject) => {
    const channels = new Map();
    const forget = ({ unacked }, which = () => true) => {
      for (const [tag, timer] of unacked) {
        if (which(tag) && unacked.delete(tag)) clearTimeout(timer);
      }
    };
    const expire = (channel, state, consumer) => {
      const send = (direction, payload) => inject({ direction, channel, payload });
      const cancel = method(CANCEL, short(consumer), [1]);
      state.returnedUpTo = Math.max(...state.unacked.keys());
      forget(state);
      send("toBroker", cancel);
      // Tag 0 with the bits for multiple and requeue returns all that the channel holds.
      send("toBroker", method(NACK, Buffer.alloc(8), [0b11]));
      send("toClient", cancel);
    };

    return ({ direction, channel, payload }) => {
      const id = payload.toString("hex", 0, 4);
      if (id === CHANNEL_OPEN) channels.set(channel, { unacked: new Map(), returnedUpTo: 0 });
      const state = channels.get(channel);

      if (id === CONSUME) {
        const queue = state.queue = shortAt(payload, 6);
        const asked = timeoutIn(payload);
        consumes.push({ queue, timeout: asked });
        if (asked === undefined || !classic.includes(queue)) return;
        // Naming a missing queue makes the broker close the channel. Only its reason is replaced.
        state.refused = true;
        return method(CONSUME, [0, 0], short("no such queue"), payload.subarray(7 + payload[6]));
      }
      if (id === CHANNEL_CLOSE) {
        forget(state);
        if (!state.refused || direction !== "toClient") return;
        const reason = `PRECONDITION_FAILED - invalid arg 'x-consumer-timeout' for queue ` +
          `'${state.queue}' in vhost '${vhost.name}' of queue type rabbit_classic_queue`;
        return method(CHANNEL_CLOSE, hex("0196"), short(reason), hex(CONSUME));
      }
      if (id === DELIVER && quorum.includes(state.queue)) {
        const timer = setTimeout(expire, timeout, channel, state, shortAt(payload, 4));
        state.unacked.set(Number(payload.readBigUInt64BE(5 + payload[4])), timer);
        timers.add(timer);
      }
      if (direction === "toBroker" && [ACK, NACK, REJECT].includes(id)) {
        const tag = Number(payload.readBigUInt64BE(4));
        // The older broker would close the channel over a tag that it has taken back.
        if (tag > 0 && tag <= state.returnedUpTo) return null;
        const multiple = id !== REJECT && payload[12] & 1;
        forget(state, (each) => each === tag || (multiple && (each < tag || tag === 0)));
      }
    };
  };

  const network = await proxy(vhost, { intercept });
  return {
    url: network.url,
    consumes,
    async [Symbol.asyncDispose]() {
      await network[Symbol.asyncDispose]();
      for (const timer of timers) clearTimeout(timer);
    },
  };
}

function timeoutIn(consume) {
  const found = consume.indexOf(ARGUMENT);
  if (found < 0) return undefined;
  const at = found + ARGUMENT.length;
  const type = String.fromCharCode(consume[at]);
  if (type === "l") return Number(consume.readBigInt64BE(at + 1));
  const width = { b: 1, B: 1, s: 2, u: 2, I: 4, i: 4 }[type];
  return width ? consume.readUIntBE(at + 1, width) : NaN;
}
