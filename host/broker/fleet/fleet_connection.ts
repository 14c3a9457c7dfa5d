// An alarm blocks a connection at its first publish. Hosts publish to each other all the time, so they
// do that on a connection of its own, and a host whose functions publish nothing goes on draining.

import type { ChannelModel } from "amqplib";
import { onAbort } from "../../async/abort.ts";
import { sleep } from "../../async/sleep.ts";
import { destroy } from "../amqp/wire.ts";
import { connect } from "../connection/connect.ts";
import type { Session } from "../connection/session.ts";
import { Publisher } from "../publish/publisher.ts";

/** How long the broker has to agree to a close, in milliseconds. */
const CLOSE_TIMEOUT = 200;

/** A connection to publish on. A command uses its session's, since it consumes no function's queue. */
export type Sender = Pick<Session, "publisher" | "blocked" | "alarm" | "signal">;

/** It only publishes. It ends with its session, and the session outlives its loss. */
export class FleetConnection implements Sender {
  readonly publisher: Publisher;
  blocked?: string;
  readonly #model: ChannelModel;
  readonly #ended = new AbortController();
  #alarm = new AbortController();

  static async open(session: Session): Promise<FleetConnection> {
    const model = await connect(session.address, `${session.name} (fleet)`);
    return new FleetConnection(model, session);
  }

  private constructor(model: ChannelModel, session: Session) {
    this.#model = model;
    this.publisher = new Publisher(model);
    model.on("blocked", (reason) => {
      this.blocked = reason;
      this.#alarm.abort();
    });
    model.on("unblocked", () => {
      this.blocked = undefined;
      this.#alarm = new AbortController();
    });
    model.on("close", () => this.#end());
    onAbort(this.signal, onAbort(session.signal, () => this.#end()));
    if (session.signal.aborted) this.#end();
  }

  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  get alarm(): AbortSignal {
    return this.#alarm.signal;
  }

  /** Never rejects. A broker does not read a blocked connection, so that one is just dropped. */
  async close(): Promise<void> {
    if (this.signal.aborted) return;
    if (!this.blocked) {
      this.#model.close().catch(() => {});
      await sleep(CLOSE_TIMEOUT, this.signal);
    }
    this.#end();
  }

  #end(): void {
    if (this.signal.aborted) return;
    this.#ended.abort();
    destroy(this.#model);
  }
}
