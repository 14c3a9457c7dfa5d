import type { Channel } from "amqplib";
import pLimit from "p-limit";
import { closeChannel } from "./connect.ts";
import type { ChannelWork } from "./declarer.ts";
import type { Session } from "./session.ts";

/** Lends channels for requests that leave nothing behind on them. A session is one. */
export type Lender = Pick<Session, "borrow">;

/**
 * Reuses channels for many small requests in a row, which would otherwise open and close one each.
 */
export class ChannelPool implements Lender, AsyncDisposable {
  readonly #session: Session;
  readonly #idle: Channel[] = [];
  readonly #lent = pLimit(8);

  constructor(session: Session) {
    this.#session = session;
  }

  borrow<Result>(work: ChannelWork<Result>): Promise<Result> {
    return this.#lent(async () => {
      const channel = this.#idle.pop() ?? await this.#session.channel();
      try {
        const result = await work(channel);
        this.#idle.push(channel);
        return result;
      } catch (error) {
        await closeChannel(channel);
        throw error;
      }
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#idle.splice(0).map(closeChannel));
  }
}
