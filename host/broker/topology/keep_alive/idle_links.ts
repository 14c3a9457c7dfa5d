import { Buffer } from "node:buffer";
import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { unlessAborted } from "../../../async/abort.ts";
import { WaitQueue } from "../../../async/wait_queue.ts";
import type { Address } from "../../connection/address.ts";
import * as amqp from "./amqp10.ts";
import type { IdleConsumers } from "./idle_consumers.ts";

const { CODE, frame, list, NULL, string, TRUE, uint } = amqp;

/** In milliseconds. */
const ANSWER_TIMEOUT = 5000;
const HEARTBEAT = 4000;

/** The broker may have ended the links of a connection that is silent for this long. */
const SILENCE = 2.5 * HEARTBEAT;

/** RabbitMQ allows 256 links in a session, and 64 sessions. */
const LINKS_PER_SESSION = 128;

/**
 * For RabbitMQ 4, where only an AMQP 1.0 link can be without credit. The broker speaks that protocol
 * on the same port. An error that it sends unasked, as when a queue is deleted, ends the connection.
 */
export class IdleLinks implements IdleConsumers {
  readonly #socket: Socket;
  readonly #ended = new AbortController();
  readonly #heartbeat = setInterval(() => this.#beat(), HEARTBEAT);
  /** Those who wait for a frame, each with its code. */
  readonly #answers = new WaitQueue<number, true>();
  /** Each link's queue, by a number that gives its session and its handle. */
  readonly #links: (string | undefined)[] = [];
  #sessions = 0;
  #heardAt = performance.now();

  static async open(address: Address): Promise<IdleLinks> {
    const { external, username, password, vhost } = address;
    const links = new IdleLinks(address);
    const login = external
      ? [amqp.symbol("EXTERNAL"), amqp.binary("")]
      : [amqp.symbol("PLAIN"), amqp.binary(`\0${username}\0${password}`)];
    // A name, the vhost, the default limits on frames and channels, and how often to hear from it.
    const name = string("warren (keeps queues alive)");
    const open = list(CODE.open, name, string(`vhost:${vhost}`), NULL, NULL, uint(HEARTBEAT));
    await links.#ask(amqp.SASL_HEADER, CODE.saslMechanisms);
    await links.#ask(frame(0, list(CODE.saslInit, ...login)), CODE.saslOutcome);
    await links.#ask(Buffer.concat([amqp.AMQP_HEADER, frame(0, open)]), CODE.open);
    return links;
  }

  private constructor({ protocol, hostname: host, port, tls }: Address) {
    const servername = tls.servername ?? (isIP(host) ? undefined : host);
    this.#socket = protocol === "amqps"
      ? connectTls({ host, port, ...tls, servername })
      : connect({ host, port });
    this.#socket.setNoDelay().on("error", (error) => this.#end(error));
    this.#read().catch((error) => this.#end(error));
  }

  get ended(): boolean {
    return this.#ended.signal.aborted;
  }

  has(queue: string): boolean {
    return !this.ended && this.#links.includes(queue);
  }

  async add(queue: string): Promise<void> {
    const free = this.#links.indexOf(undefined);
    const link = free < 0 ? this.#links.length : free;
    const { session, handle } = placeOf(link);
    if (session === this.#sessions) {
      // No remote channel, the first transfer's id, and the incoming and outgoing windows.
      const begin = list(CODE.begin, NULL, uint(0), uint(1), uint(1));
      await this.#ask(frame(this.#sessions++, begin), CODE.begin);
    }
    const source = list(CODE.source, string(`/queues/${encodeURIComponent(queue)}`));
    // A name, the handle, the receiver's role, the default ways to settle, and the two ends.
    const fields = [string(`warren ${link}`), handle, TRUE, NULL, NULL, source, list(CODE.target)];
    await this.#ask(frame(session, list(CODE.attach, ...fields)), CODE.attach);
    this.#links[link] = queue;
  }

  async remove(queue: string): Promise<void> {
    if (!this.has(queue)) return;
    const link = this.#links.indexOf(queue);
    const { session, handle } = placeOf(link);
    this.#links[link] = undefined;
    await this.#ask(frame(session, list(CODE.detach, handle, TRUE)), CODE.detach);
  }

  close(): void {
    this.#end(new Error("the connection was closed"));
  }

  async #ask(request: Buffer, answer: number): Promise<void> {
    const answered = this.#answers.wait(answer, AbortSignal.timeout(ANSWER_TIMEOUT));
    if (!this.ended) this.#socket.write(request);
    if (await unlessAborted(answered, this.#ended.signal)) return;
    this.#end(new Error("the broker did not answer in AMQP 1.0"));
    throw this.#ended.signal.reason;
  }

  #beat(): void {
    if (performance.now() - this.#heardAt < SILENCE) this.#socket.write(frame(0));
    else this.#end(new Error("the broker has gone silent in AMQP 1.0"));
  }

  async #read(): Promise<void> {
    for await (const performative of amqp.performatives(this.#socket)) {
      this.#heardAt = performance.now();
      // A flow tells of an alarm, or of a queue's single active consumer. Neither ends a link.
      if (performative.code === CODE.heartbeat || performative.code === CODE.flow) continue;
      const { first } = this.#answers;
      if (first?.item === performative.code) first.resolve(true);
      else this.#end(new Error(amqp.errorIn(performative)));
    }
    this.close();
  }

  #end(cause: unknown): void {
    if (this.ended) return;
    this.#ended.abort(cause);
    clearInterval(this.#heartbeat);
    if (this.#socket.writable) this.#socket.end(frame(0, list(CODE.close)));
    this.#socket.setTimeout(ANSWER_TIMEOUT, () => this.#socket.destroy()).unref();
  }
}

function placeOf(link: number): { session: number; handle: Buffer } {
  return { session: Math.floor(link / LINKS_PER_SESSION), handle: uint(link % LINKS_PER_SESSION) };
}
