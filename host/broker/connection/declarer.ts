// RabbitMQ refuses some declarations by closing the whole connection: one that uses a deprecated
// feature, or a quorum queue that it cannot start. So declarations have a connection that nothing
// else uses. They share it, since hosted brokers limit connections, and it closes when they are over.

import type { Channel, ChannelModel } from "amqplib";
import pLimit from "p-limit";
import type { Arguments } from "../../api/config.ts";
import { sleep } from "../../async/sleep.ts";
import { destroy } from "../amqp/wire.ts";
import type { Address } from "./address.ts";
import { closeChannel, connect, openChannel } from "./connect.ts";

/** How long the connection waits for another declaration, in milliseconds. */
const LINGER = 300;

const ORDINARY = new Set([
  ...["type", "durable", "x-queue-type", "x-message-ttl", "x-expires", "x-max-priority"],
  ...["x-max-length", "x-max-length-bytes", "x-overflow", "x-single-active-consumer"],
  ...["x-dead-letter-exchange", "x-dead-letter-routing-key", "x-dead-letter-strategy"],
  "x-delivery-limit",
]);

/** Whether there are only traits that no broker has deprecated. */
export function isOrdinary(traits: Arguments): boolean {
  return Object.keys(traits).every((name) => ORDINARY.has(name));
}

export type ChannelWork<Result> = (channel: Channel) => Promise<Result>;

/** Runs `work` on a new connection. Rejects with the broker's reason if that closes the connection. */
export async function onOwnConnection<Result>(
  address: Address,
  work: ChannelWork<Result>,
): Promise<Result> {
  const model = await connect(address, "warren (declares)");
  let refusal: unknown;
  model.on("error", (error) => refusal = error);
  try {
    return await work(await openChannel(model));
  } catch (error) {
    throw refusal ?? error;
  } finally {
    await model.close().catch(() => {});
  }
}

export class Declarer {
  readonly #address: Address;
  readonly #ended: AbortSignal;
  readonly #together = pLimit(16);
  readonly #alone = pLimit(1);
  /** A failure to connect is shared too, for `LINGER`, so that the broker is not flooded. */
  #connection?: Promise<ChannelModel>;
  #users = 0;
  #linger?: ReturnType<typeof setTimeout>;

  constructor(address: Address, ended: AbortSignal) {
    this.#address = address;
    this.#ended = ended;
  }

  /** `work` may run twice. Rejects with a `ConnectError` if the broker has no connection to spare. */
  async run<Result>(work: ChannelWork<Result>): Promise<Result> {
    this.#users++;
    clearTimeout(this.#linger);
    try {
      return await this.#together(() => this.#attempt(work));
    } finally {
      if (--this.#users === 0 && this.#connection) {
        this.#linger = setTimeout(() => this.close(), LINGER);
      }
    }
  }

  async close(): Promise<void> {
    await this.#take()?.then((model) => model.close()).catch(() => {});
  }

  destroy(): void {
    this.#take()?.then(destroy, () => {});
  }

  async #attempt<Result>(work: ChannelWork<Result>): Promise<Result> {
    this.#ended.throwIfAborted();
    const connection = this.#connection ??= this.#connect();
    const model = await connection;
    let channel: Channel | undefined;
    try {
      return await work(channel = await openChannel(model));
    } catch (error) {
      // The connection is still open, so the refusal was this declaration's own.
      if (this.#connection === connection) throw error;
    } finally {
      if (channel && this.#connection === connection) await closeChannel(channel);
    }
    this.#ended.throwIfAborted();
    // Any pending declaration may have closed the connection. Retried alone, only the bad one
    // fails.
    return await this.#alone(() => onOwnConnection(this.#address, work));
  }

  #connect(): Promise<ChannelModel> {
    const forget = (): void => void (this.#connection === connection && this.#take());
    const connection = connect(this.#address, "warren (declares)")
      .then((model) => model.once("close", forget));
    connection.catch(() => sleep(LINGER, this.#ended).then(forget));
    return connection;
  }

  #take(): Promise<ChannelModel> | undefined {
    const connection = this.#connection;
    this.#connection = undefined;
    clearTimeout(this.#linger);
    return connection;
  }
}
