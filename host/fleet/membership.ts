// Keeps one host in touch with the others: its connection, its queue, and its heartbeats.

import { getLogger } from "@logtape/logtape";
import { unlessAborted } from "../async/abort.ts";
import { AGAIN, retry } from "../async/retry.ts";
import { sleep } from "../async/sleep.ts";
import type { Broker } from "../broker/connection/broker.ts";
import { replyText } from "../broker/connection/connect.ts";
import type { Session } from "../broker/connection/session.ts";
import { FleetConnection } from "../broker/fleet/fleet_connection.ts";
import { HostQueue } from "../broker/fleet/host_queue.ts";
import { GONE_AFTER, HEARTBEAT } from "./presence.ts";
import { decode, encode, type Heartbeat, type Message } from "./protocol.ts";

const log = getLogger(["warren", "fleet"]);

/** How often a host looks whether its heartbeat has news, in milliseconds. */
const POLL = 500;

/** How long a host does without its connection, in milliseconds. A function retries within that. */
const YIELD = 6000;

export interface Member {
  heartbeat(session: Session): Heartbeat;
  /** For what others have sent. */
  receive(message: Message, from: string, queue: HostQueue): void;
  /** Called when it hears the others again, after a time in which it may not have. */
  rejoined(): void;
}

export class Membership {
  readonly #broker: Broker;
  readonly #member: Member;
  readonly #left = new AbortController();
  readonly #started = Promise.withResolvers<void>();
  /** `echoed` is when its own heartbeat last came back. */
  #open?: { queue: HostQueue; connection: FleetConnection; echoed: number };
  /** Why it cannot take part, once that has been logged. */
  #trouble?: string;

  constructor(broker: Broker, member: Member) {
    this.#broker = broker;
    this.#member = member;
  }

  /** Undefined while this host cannot hear the others. */
  get queue(): HostQueue | undefined {
    return this.#open?.queue;
  }

  /** Whether its own heartbeats come back, as they do not under an alarm or from a frozen broker. */
  get isReceiving(): boolean {
    return performance.now() - (this.#open?.echoed ?? -Infinity) < HEARTBEAT + 3 * POLL;
  }

  /** Resolves when the first attempt has succeeded or failed. */
  join(): Promise<void> {
    this.#stayJoined().catch(this.#started.resolve);
    return this.#started.promise;
  }

  async leave(name: string): Promise<void> {
    const open = this.#open;
    this.#left.abort();
    if (!open) return;
    const { queue, connection } = open;
    const sent = queue.send(encode({ kind: "goodbye", name })).catch(() => {});
    await Promise.race([sent, sleep(200, connection.alarm)]);
    await connection.close();
  }

  /** It ends by throwing, when the host leaves or the broker is closed. */
  async #stayJoined(): Promise<never> {
    const { signal } = this.#left;
    while (true) {
      await retry(signal, async (failures) => {
        const session = await this.#broker.session(signal);
        try {
          await this.#takePart(session);
        } catch (error) {
          // A lost connection closes its channels first, and the broker module reports it.
          await sleep(0);
          if (session.signal.aborted || signal.aborted) return;
          // A first failure is mended by the next attempt if someone has deleted the exchange.
          if (failures > 0) this.#complain(replyText(error));
          return AGAIN;
        } finally {
          this.#started.resolve();
        }
      }, { first: 200, longest: 60_000 });
      await sleep(100, signal);
    }
  }

  /** Resolves when the host's queue or its connection has ended. */
  async #takePart(session: Session): Promise<void> {
    const { shortage } = session;
    const connection = await FleetConnection.open(session);
    try {
      await this.#useQueue(session, connection, shortage);
    } catch (error) {
      if (!connection.signal.aborted) throw error;
    } finally {
      // `leave` has a goodbye to send first.
      if (!this.#left.signal.aborted) await connection.close();
    }
    if (!shortage.aborted) return;
    // At `max-connections`, a function that cannot declare its queue needs the connection more.
    this.#started.resolve();
    await sleep(YIELD, this.#left.signal);
  }

  async #useQueue(
    session: Session,
    connection: FleetConnection,
    shortage: AbortSignal,
  ): Promise<void> {
    let opened: HostQueue | undefined = undefined;
    const queue = opened = await HostQueue.open(session, connection, true, (body, from) => {
      const message = decode(body);
      if (!message || !opened) return;
      if (from !== opened.name) this.#member.receive(message, from, opened);
      else if (message.kind === "heartbeat" && this.#open) this.#open.echoed = performance.now();
    });
    const open = this.#open = { queue, connection, echoed: performance.now() };
    this.#member.rejoined();
    this.#started.resolve();
    const ended = new AbortController();
    queue.ended.then(() => ended.abort());
    const signal = AbortSignal.any([ended.signal, connection.signal, shortage, this.#left.signal]);
    try {
      await this.#beat(open, signal);
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.#open = undefined;
      if (!this.#left.signal.aborted) await queue.close();
    }
  }

  /** Ends if its heartbeats stop coming back, as when someone has removed the queue's binding. */
  async #beat(open: { queue: HostQueue; echoed: number }, signal: AbortSignal): Promise<void> {
    const { queue, queue: { session } } = open;
    let last = { at: -Infinity, news: "" };
    for (; !signal.aborted; await sleep(POLL, signal)) {
      const heartbeat = this.#member.heartbeat(session);
      const news = JSON.stringify([heartbeat.queues, heartbeat.delayQueues]);
      if (news === last.news && performance.now() - last.at < HEARTBEAT - POLL / 2) continue;
      last = { at: performance.now(), news };
      await unlessAborted(queue.send(encode({ kind: "heartbeat", ...heartbeat })), signal);
      if (this.#trouble) log.info("This host is in touch with the others again");
      this.#trouble = undefined;
      if (performance.now() - open.echoed > GONE_AFTER) return;
    }
  }

  #complain(cause: string): void {
    if (this.#trouble === undefined) {
      log.warn(
        "This host cannot reach the others: {cause}. It serves on, but is missing from their view " +
          "and learns of a pause late. It needs a connection, a queue, and all permissions on warren.*",
        { event: "fleet_unavailable", cause },
      );
    }
    this.#trouble = cause;
  }
}
