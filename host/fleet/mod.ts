// One host's view of all hosts, and what it can ask of them. They find each other through the
// broker. None leads, and a host that cannot reach the others serves on.

import type { z } from "zod";
import manifest from "../../deno.json" with { type: "json" };
import { Refusal } from "../api/errors.ts";
import { unlessAborted } from "../async/abort.ts";
import { sleep } from "../async/sleep.ts";
import type { Broker } from "../broker/connection/broker.ts";
import { replyText } from "../broker/connection/connect.ts";
import type { Session } from "../broker/connection/session.ts";
import { senderOf } from "../broker/delay/delay.ts";
import type { HostQueue } from "../broker/fleet/host_queue.ts";
import type { Host } from "../dispatch/version.ts";
import type { Endpoint } from "../endpoint/endpoint.ts";
import type { Deployment } from "../registry/deployment.ts";
import { CLAIMS, claimsSchema } from "./bindings/claims.ts";
import { BindingCleaner } from "./bindings/mod.ts";
import { countDelayed, knownDelayQueues } from "./delayed.ts";
import { Membership } from "./membership.ts";
import { changePause, noticeSchema, PAUSE_NOTICE, PauseFollower, ROUND } from "./pauses.ts";
import { type HostView, type Peer, Presence } from "./presence.ts";
import {
  decode,
  encode,
  type Heartbeat,
  isSameProject,
  type Message,
  type MessageOf,
  SAMPLE,
  shortId,
} from "./protocol.ts";
import {
  type Answer,
  Asker,
  checked,
  type Handler,
  type Question,
  Responder,
} from "./questions.ts";
import {
  functionReportOf,
  type FunctionView,
  functionViewsOf,
  queuesOf,
  REPORT,
  type Report,
  reportSchema,
} from "./report.ts";

export type { Answer, FunctionView, Handler, HostView };

/** In milliseconds: the usual wait for answers, and how long a count of delayed messages is reused. */
const TIMEOUT = 1500;
const FRESH = 1000;

/** How long a pause or a resume waits for the broker, which may include a reconnection. */
const CHANGE_TIMEOUT = 5000;

export class Fleet {
  readonly bindings: BindingCleaner;
  readonly #name: string;
  readonly #broker: Broker;
  readonly #store?: Host["store"];
  readonly #deployments: ReadonlyMap<string, Deployment>;
  readonly #membership: Membership;
  readonly #responder: Responder;
  readonly #asker = new Asker();
  readonly #presence = new Presence();
  readonly #pauses = new PauseFollower(() => this.#endpoints());
  readonly #left = new AbortController();
  readonly #ids = new WeakMap<object, string>();
  #login = "";
  #delayed?: { at: number; count: Promise<number> };

  /** `root` is the project's folder. */
  constructor(
    host: Pick<Host, "name" | "broker"> & Partial<Pick<Host, "store">>,
    deployments: ReadonlyMap<string, Deployment>,
    root: string,
  ) {
    this.#name = host.name;
    this.#broker = host.broker;
    this.#store = host.store;
    this.#deployments = deployments;
    this.#responder = new Responder(host.name);
    this.#membership = new Membership(host.broker, {
      heartbeat: (session) => this.#heartbeat(session),
      receive: (...message) => this.#receive(...message),
      rejoined: () => {
        this.#pauses.invalidate();
        this.bindings.rejoined();
      },
    });
    this.bindings = new BindingCleaner({
      ...{ name: host.name, broker: host.broker, root, deployments },
      membership: this.#membership,
      peers: () => this.#presence.peers(),
      ask: (input) =>
        this.#ask(this.#presence.peers(), {
          topic: CLAIMS,
          input,
          schema: claimsSchema,
          timeout: TIMEOUT,
        }),
    });
    this.answer(CLAIMS, (inquiry) => this.bindings.claims(inquiry));
    this.answer(REPORT, () => this.#report());
    this.answer(
      PAUSE_NOTICE,
      (input) => this.#pauses.notice(this.#session(), noticeSchema.parse(input)),
    );
  }

  /** Resolves when the first attempt to reach the others has succeeded or failed. */
  join(): Promise<void> {
    this.#makeRounds();
    return this.#membership.join();
  }

  /** Tells the others, so that they do not show this host as gone. */
  async leave(): Promise<void> {
    this.#left.abort();
    await this.bindings.stop();
    await this.#membership.leave(this.#name);
  }

  /** This host, and then the others of its project by name. It asks no one. */
  hosts(): HostView[] {
    const others = this.#peers().map(({ name, version, uptime, gone }) => (
      { name, version, uptime, gone }
    ));
    const { name, version, uptime } = this.#heartbeat(this.#broker.current);
    return [{ name, version, uptime, gone: false }, ...others];
  }

  /** Has this host answer a question. An answer is JSON of up to 2 MB, and must hold no secret. */
  answer(topic: string, handler: Handler): void {
    this.#responder.handlers.set(topic, handler);
  }

  /**
   * One answer for each of `hosts` that has not gone, in that order. It is an error for a host that
   * throws, is late, or says what `schema` refuses. This host answers even without a broker.
   */
  ask<Value>(
    topic: string,
    input: unknown,
    schema: z.ZodType<Value>,
    timeout: number = TIMEOUT,
  ): Promise<Answer<Value>[]> {
    return this.#ask(this.#peers(), { topic, input, schema, timeout });
  }

  /** Asks each host for the state and the code of each of its functions. */
  async functions(timeout: number = TIMEOUT): Promise<FunctionView[]> {
    const answers = await this.ask(REPORT, undefined, reportSchema, timeout);
    return functionViewsOf(answers.flatMap(({ value }) => value ?? []));
  }

  /** On all hosts, present and future. Resolves when those that answer have stopped consuming. */
  pause(name: string): Promise<void> {
    return this.#setPaused(name, true);
  }

  resume(name: string): Promise<void> {
    return this.#setPaused(name, false);
  }

  /** How many messages in the vhost wait for a retry or a delay. Undefined if the broker is silent. */
  async delayed(): Promise<number | undefined> {
    const session = this.#broker.current;
    if (!session) return undefined;
    if (!this.#delayed || performance.now() - this.#delayed.at > FRESH) {
      const bits = this.#presence.peers().filter(({ gone }) => !gone)
        .reduce((all, { heartbeat }) => all | heartbeat.delayQueues, knownDelayQueues(session));
      const reading = this.#delayed = { at: Infinity, count: countDelayed(session, bits) };
      reading.count.catch(() => {}).then(() => reading.at = performance.now());
    }
    return await unlessAborted(this.#delayed.count, AbortSignal.timeout(TIMEOUT))
      .catch(() => undefined);
  }

  #ask<Value>(peers: readonly Peer[], question: Question<Value>): Promise<Answer<Value>[]> {
    const { queue } = this.#membership;
    const { topic, input, schema } = question;
    const own = this.#responder.answer({ id: 0, topic, input })
      .then((bytes) => checked(decode(bytes) as MessageOf<"answer">, schema));
    const others = peers.filter(({ gone }) => !gone).map(({ name: host, queue: to }) =>
      queue
        ? this.#asker.askOne(queue, { host, queue: to }, question)
        : { host, error: "This host cannot reach it" }
    );
    return Promise.all([own, ...others]);
  }

  async #setPaused(name: string, paused: boolean): Promise<void> {
    const own = this.#deployments.get(name)?.serving?.definition.settings.queue.name;
    const queues = own === undefined ? queuesOf(name, await this.functions()) : [own];
    if (queues.length === 0) {
      throw new Refusal("bad_input", `No host has loaded a function "${name}"`);
    }
    const late = AbortSignal.timeout(CHANGE_TIMEOUT);
    const changed = this.#broker.withSession(
      (session) => changePause(session, this.#membership.queue, queues, paused),
      late,
    );
    const notice = await unlessAborted(changed, late).catch((error) => {
      throw new Error(late.aborted ? "The broker has not confirmed the change" : replyText(error));
    });
    await this.#ask(this.#presence.peers(), notice);
  }

  async #makeRounds(): Promise<void> {
    const { signal } = this.#left;
    for (; !signal.aborted; await sleep(ROUND, signal)) {
      if (!this.#membership.isReceiving) this.#presence.extendDeadlines();
      const session = this.#broker.current;
      if (!session) continue;
      const { queue } = this.#membership;
      const blocked = session.blocked || queue?.sender.blocked;
      this.#pauses.round(session, blocked ? "alarm" : queue ? "received" : "no_queue");
    }
  }

  #receive(message: Message, from: string, queue: HostQueue): void {
    if (message.kind === "answer") this.#asker.receive(message);
    else if (message.kind === "question") this.#responder.receive(queue, message, from);
    else if (message.kind === "goodbye") {
      this.#presence.forget(message.name);
      this.bindings.hostLeft(message.name);
    } else if (message.name !== this.#name) this.#hear(message, from, queue);
  }

  #hear(heartbeat: Heartbeat, from: string, queue: HostQueue): void {
    const { session } = queue;
    if (this.#presence.hear(heartbeat, from) && !queue.sender.blocked) {
      queue.send(encode({ kind: "heartbeat", ...this.#heartbeat(session) }), from).catch(() => {});
    }
    if (heartbeat.paused.length > 0) {
      this.#pauses.compare(session, heartbeat.paused).catch(() => {});
    }
  }

  #heartbeat(session: Session | undefined): Heartbeat {
    if (session) this.#login = senderOf(session);
    const endpoints = this.#endpoints();
    const ids = [...endpoints.keys()].sort();
    const paused = ids.filter((id) => endpoints.get(id)!.pauseState.paused);
    const uptime = Math.round(performance.now());
    // Each heartbeat starts at another place, so that every paused queue is named sooner or later.
    const start = Math.floor(Math.random() * paused.length);
    return {
      ...{ name: this.#name, version: manifest.version, uptime, login: this.#login },
      queues: ids.slice(0, SAMPLE),
      paused: [...paused.slice(start), ...paused.slice(0, start)].slice(0, SAMPLE),
      delayQueues: session ? knownDelayQueues(session) : 0,
    };
  }

  #report(): Report {
    const store = this.#store;
    return {
      store: store &&
        { name: store.name, id: store.state.kind === "up" ? store.state.id : undefined },
      heartbeat: this.#heartbeat(this.#broker.current),
      functions: [...this.#deployments.values()].map(functionReportOf),
      peers: this.#peers().map(({ name, gone }) => ({ name, gone })),
    };
  }

  /** The other hosts of this project. */
  #peers(): Peer[] {
    const ids = new Set(this.#endpoints().keys());
    return this.#presence.peers()
      .filter(({ heartbeat }) => isSameProject(heartbeat, this.#login, ids))
      .sort((a, b) => a.name < b.name ? -1 : 1);
  }

  /** By the ids of their queues. */
  #endpoints(): Map<string, Endpoint> {
    const endpoints = new Map<string, Endpoint>();
    for (const { serving } of this.#deployments.values()) {
      if (!serving) continue;
      const { queue } = serving.endpoint.version.settings;
      if (!this.#ids.has(queue)) this.#ids.set(queue, shortId(queue.name));
      endpoints.set(this.#ids.get(queue)!, serving.endpoint);
    }
    return endpoints;
  }

  #session(): Session {
    const session = this.#broker.current;
    if (!session) throw new Error("The host is not connected to the broker");
    return session;
  }
}
