import { setMaxListeners } from "node:events";
import { getLogger } from "@logtape/logtape";
import type { Channel, ChannelModel } from "amqplib";
import pLimit from "p-limit";
import { Aborter } from "../../async/abort.ts";
import { sleep } from "../../async/sleep.ts";
import { destroy } from "../amqp/wire.ts";
import { Disconnected } from "../publish/confirm_channel.ts";
import { Publisher } from "../publish/publisher.ts";
import type { Address } from "./address.ts";
import { closeChannel, connect, ConnectError, openChannel, replyText } from "./connect.ts";
import { type ChannelWork, Declarer, onOwnConnection } from "./declarer.ts";

const log = getLogger(["warren", "broker"]);

/**
 * Two connections to one broker node, which end together. A memory or disk alarm blocks a
 * connection that publishes, acks included, so the other one does everything else.
 */
export class Session {
  readonly address: Address;
  /** What the broker's own tools show for its connections. */
  readonly name: string;
  readonly publisher: Publisher;
  /** Why the broker accepts no publishes at the moment. */
  blocked?: string;
  readonly #consuming: ChannelModel;
  readonly #publishing: ChannelModel;
  readonly #ended = new Aborter();
  readonly #borrowed = pLimit(16);
  readonly #declarer: Declarer;
  #alarm = new AbortController();
  #shortage = new AbortController();

  static async open(address: Address, name: string): Promise<Session> {
    const consuming = await connect(address, `${name} (consumes)`);
    try {
      const session = new Session(
        address,
        name,
        consuming,
        await connect(address, `${name} (publishes)`),
      );
      // The first connection may have ended before there was a listener to hear of it.
      await session.borrow(() => Promise.resolve()).catch((error) => session.end(error));
      return session;
    } catch (error) {
      destroy(consuming);
      throw error;
    }
  }

  private constructor(
    address: Address,
    name: string,
    consuming: ChannelModel,
    publishing: ChannelModel,
  ) {
    this.address = address;
    this.name = name;
    this.publisher = new Publisher(publishing);
    this.#consuming = consuming;
    this.#publishing = publishing;
    this.#declarer = new Declarer(address, this.signal);
    setMaxListeners(0, this.signal);
    for (const model of [consuming, publishing]) {
      model.on("close", (error) => this.signal.aborted || this.end(error));
    }
    publishing.on("blocked", (reason) => {
      this.blocked = reason;
      this.#alarm.abort();
      log.warn("The broker accepts no publishes: {reason}. Work waits until it does", { reason });
    });
    publishing.on("unblocked", () => {
      this.blocked = undefined;
      this.#alarm = new AbortController();
      log.info("The broker accepts publishes again");
    });
  }

  /** Aborts with a `Disconnected` when the session ends. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** Aborts when the broker stops accepting publishes. */
  get alarm(): AbortSignal {
    return this.#alarm.signal;
  }

  /** Aborts when a declaration next fails for lack of a connection. */
  get shortage(): AbortSignal {
    return this.#shortage.signal;
  }

  get isRabbitMq(): boolean {
    return this.#consuming.connection.serverProperties.product === "RabbitMQ";
  }

  /** Whether the broker says that it is this version or a later one. */
  isAtLeast(major: number, minor: number): boolean {
    const { version } = this.#consuming.connection.serverProperties;
    const [first, second] = String(version).split(".").map(Number);
    return first > major || (first === major && second >= minor);
  }

  /** The user that the broker accepts as a message's `userId`, if it is known. */
  get login(): string | undefined {
    return this.address.external ? undefined : this.address.username;
  }

  /** Resolves when the broker accepts publishes, or `signal` aborts, or the session ends. */
  async unblocked(signal: AbortSignal): Promise<void> {
    while (this.blocked && !signal.aborted && !this.signal.aborted) await sleep(100, signal);
  }

  channel(): Promise<Channel> {
    return openChannel(this.#consuming);
  }

  /** Runs `work` on a throwaway channel, since the broker closes a channel to refuse something. */
  borrow<Result>(work: ChannelWork<Result>): Promise<Result> {
    return this.#borrowed(async () => {
      const channel = await this.channel();
      try {
        return await work(channel);
      } finally {
        await closeChannel(channel);
      }
    });
  }

  /** As `borrow`, for what the broker may refuse by closing the whole connection. */
  borrowConnection<Result>(work: ChannelWork<Result>): Promise<Result> {
    return onOwnConnection(this.address, work);
  }

  /**
   * As `borrow`, for a declaration: see declarer.ts. If the broker allows no further connection, an
   * `ordinary` declaration uses this session's, since no broker is known to close a connection over
   * one.
   */
  async declare<Result>(work: ChannelWork<Result>, ordinary: boolean = true): Promise<Result> {
    try {
      return await this.#declarer.run(work);
    } catch (error) {
      if (!(error instanceof ConnectError)) throw error;
      if (ordinary) return await this.borrow(work);
      this.#shortage.abort();
      this.#shortage = new AbortController();
      throw new Error(`declaring its queue takes one more connection. ${error.message}`);
    }
  }

  /** Close consumers first: closing a connection overtakes the acks on its channels. */
  async close(): Promise<void> {
    this.#ended.abort(new Disconnected("the connection was closed"));
    await Promise.allSettled([
      this.#consuming.close(),
      this.#publishing.close(),
      this.#declarer.close(),
    ]);
  }

  /** Drops both connections without closing them in AMQP. */
  end(cause?: unknown): void {
    this.#ended.abort(new Disconnected(cause ? replyText(cause) : "the connection was closed"));
    destroy(this.#consuming);
    destroy(this.#publishing);
    this.#declarer.destroy();
  }
}
