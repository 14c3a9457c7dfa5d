// The one caller that every contender faces: plain amqplib, with none of Warren's code.

import { Buffer } from "node:buffer";
import amqp, { type Channel, type ChannelModel, type ConfirmChannel } from "amqplib";

/** The nth request's body, and a check of its reply. */
export interface Traffic {
  contentType: string;
  request(serial: number): Buffer;
  /** More properties, for the request with this `correlationId`. */
  properties?(id: string): object;
  accepts(serial: number, reply: Buffer): boolean;
}

const ORDER = {
  customer: "c-20481",
  currency: "EUR",
  items: [{ sku: "A-1001", count: 2, price: 1999 }, { sku: "B-2002", count: 1, price: 4950 }],
  note: "Leave it with a neighbour if no one is in",
};

/** About 200 bytes of JSON, which must come back as they went. */
export function orders(wrapped: boolean = false, extra: object = {}): Traffic {
  const tail = JSON.stringify({ ...extra, ...ORDER }).slice(1);
  const text = (serial: number): string => `{"id":${serial},${tail}`;
  return {
    contentType: "application/json",
    request: (serial) =>
      Buffer.from(
        wrapped ? `{"pattern":"work","id":"${serial}","data":${text(serial)}}` : text(serial),
      ),
    accepts: (serial, reply) =>
      wrapped ? reply.includes(`"response":${text(serial)}`) : reply.toString() === text(serial),
  };
}

/** 1 MB of bytes that start with their serial number. */
export function blobs(): Traffic {
  const blob = Buffer.alloc(2 ** 20, crypto.getRandomValues(new Uint8Array(4099)));
  const numbered = (serial: number): Buffer => (blob.writeUInt32BE(serial), blob);
  return {
    contentType: "application/octet-stream",
    request: numbered,
    accepts: (serial, reply) => reply.equals(numbered(serial)),
  };
}

export interface Run {
  perSecond: number;
  /** Milliseconds. */
  latencies: number[];
}

const STALL = 30_000;

export class Driver {
  readonly url: string;
  readonly #connection: ChannelModel;
  readonly #channel: Channel;
  readonly #confirming: ConfirmChannel;
  #replyTo = "";
  #onReply: (serial: number, body: Buffer) => void = () => {};
  #serial = 0;

  static async open(url: string): Promise<Driver> {
    const connection = await amqp.connect(url, { noDelay: true });
    const channels = [
      await connection.createChannel(),
      await connection.createConfirmChannel(),
    ] as const;
    const driver = new Driver(url, connection, ...channels);
    driver.#replyTo = (await channels[0].assertQueue("", { exclusive: true })).queue;
    await channels[0].consume(driver.#replyTo, (message) => {
      driver.#onReply(Number(message!.properties.correlationId), message!.content);
    }, { noAck: true });
    return driver;
  }

  private constructor(
    url: string,
    connection: ChannelModel,
    channel: Channel,
    confirming: ConfirmChannel,
  ) {
    this.url = url;
    this.#connection = connection;
    this.#channel = channel;
    this.#confirming = confirming;
  }

  /** A new durable queue. Disposal checks that nothing is left in it or has failed, and deletes it. */
  async queue(
    mayKeep: boolean = false,
    name: string = `bench-${crypto.randomUUID()}`,
  ): Promise<{ name: string } & AsyncDisposable> {
    await this.#channel.assertQueue(name);
    return {
      name,
      [Symbol.asyncDispose]: async () => {
        const left = (await this.#channel.deleteQueue(name)).messageCount;
        const dead = (await this.#channel.deleteQueue(`${name}.dead`)).messageCount;
        if (dead > 0 || (left > 0 && !mayKeep)) {
          throw new Error(`${left} unsettled, ${dead} failed`);
        }
      },
    };
  }

  /**
   * Keeps `inFlight` requests under way for `duration` ms. Several queues get them in turn.
   * Throws at any wrong or missing reply.
   */
  call(
    queue: string | string[],
    traffic: Traffic,
    inFlight: number,
    duration: number,
  ): Promise<Run> {
    const { promise, resolve, reject } = Promise.withResolvers<Run>();
    const sentAt = new Map<number, number>();
    const latencies: number[] = [];
    const [start, queues] = [performance.now(), [queue].flat()];
    const send = (now: number): void => {
      const serial = this.#serial++;
      const id = String(serial);
      sentAt.set(serial, now);
      this.#channel.sendToQueue(queues[serial % queues.length], traffic.request(serial), {
        ...traffic.properties?.(id),
        contentType: traffic.contentType,
        correlationId: id,
        messageId: id,
        replyTo: this.#replyTo,
      });
    };
    this.#onReply = (serial, body) => {
      const now = performance.now();
      const since = sentAt.get(serial);
      if (!sentAt.delete(serial) || !traffic.accepts(serial, body)) {
        return reject(new Error(`Wrong reply to ${serial}: ${body.subarray(0, 300)}`));
      }
      latencies.push(now - since!);
      if (now - start < duration) send(now);
      else if (sentAt.size === 0) {
        resolve({ perSecond: latencies.length / (now - start) * 1000, latencies });
      }
    };
    for (let count = 0; count < inFlight; count++) send(start);
    const stalled = setTimeout(
      () => reject(new Error(`${sentAt.size} replies never came`)),
      duration + STALL,
    );
    return promise.finally(() => clearTimeout(stalled));
  }

  /** Puts `count` persistent events in the queue. */
  async fill(queue: string, traffic: Traffic, count: number): Promise<void> {
    const options = { contentType: traffic.contentType, persistent: true };
    for (let sent = 1; sent <= count; sent++) {
      this.#confirming.sendToQueue(queue, traffic.request(sent), options);
      if (sent % 10_000 === 0 || sent === count) await this.#confirming.waitForConfirms();
    }
  }

  async depth(queue: string): Promise<number> {
    return (await this.#channel.checkQueue(queue)).messageCount;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#connection.close();
  }
}
