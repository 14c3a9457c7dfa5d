// One function on one host: its subscription, and the version that new deliveries go to.

import { getLogger } from "@logtape/logtape";
import { replyText } from "../broker/connect.ts";
import { Subscription } from "../broker/subscription.ts";
import { declareTopology, deleteOwnQueue, topologyOf, unbindRemoved } from "../broker/topology.ts";
import type { Settings } from "../contract/config.ts";
import { messageOf } from "../contract/errors.ts";
import { patience, pause } from "../contract/waiting.ts";
import type { LoadError } from "../workers/launcher.ts";
import { Pool } from "../workers/pool.ts";
import type { Program } from "../workers/process.ts";
import { dispatch } from "./dispatch.ts";
import { nestedCall } from "./nested_call.ts";
import type { Host, Version } from "./version.ts";

export type EndpointState =
  | { kind: "serving" }
  /** For the broker. */
  | { kind: "waiting" }
  /** Its messages stay in the queue. */
  | { kind: "failing"; cause: string }
  | { kind: "stopped" };

export class Endpoint {
  readonly #host: Host;
  readonly #stopped = new AbortController();
  /** The current ones, and those that still have work to finish. */
  readonly #subscriptions = new Set<Subscription>();
  readonly #pools = new Set<Pool>();
  #version: Version;
  #intake: { kind: "open"; subscription: Subscription } | { kind: "shut"; cause: string };

  constructor(host: Host, program: Program, settings: Settings) {
    this.#host = host;
    this.#version = this.#versionOf(program, settings);
    this.#intake = this.#open();
    const { pool } = this.#version;
    if (settings.idle === false) pool.warm().catch((error) => this.#backOff(pool, error));
  }

  get version(): Version {
    return this.#version;
  }

  get state(): EndpointState {
    if (this.#stopped.signal.aborted) return { kind: "stopped" };
    if (this.#intake.kind === "shut") return { kind: "failing", cause: this.#intake.cause };
    const { state } = this.#intake.subscription;
    if (state.kind === "refused") return { kind: "failing", cause: state.cause };
    return { kind: state.kind === "consuming" ? "serving" : "waiting" };
  }

  /** Resolves when the latest attempt to consume has succeeded or failed. */
  async started(): Promise<void> {
    if (this.#intake.kind === "open") await this.#intake.subscription.started;
  }

  /** The new version is ready before the old one drains. If it cannot be, this throws. */
  async swap(program: Program, settings: Settings): Promise<void> {
    const { broker } = this.#host;
    const { signal } = this.#stopped;
    const [before, after] = [this.#version, this.#versionOf(program, settings)];
    try {
      if (before.pool.workers > 0 || settings.idle === false) await after.pool.warm();
      await broker.withSession((session) => declareTopology(session, after.topology), signal);
      signal.throwIfAborted();
    } catch (error) {
      this.#retire(after.pool);
      throw error;
    }
    this.#version = after;
    this.#retire(before.pool);
    const sameIntake = before.topology.queue.name === after.topology.queue.name &&
      before.settings.concurrency === settings.concurrency;
    if (!sameIntake || this.state.kind === "failing") {
      this.#shut("It is being replaced");
      this.#intake = this.#open();
    }
    await broker.withSession(
      (session) => unbindRemoved(session, before.topology, after.topology),
      signal,
    )
      .catch((error) =>
        signal.aborted || after.log.error("Cannot unbind: {cause}", { cause: messageOf(error) })
      );
  }

  /** Stops consuming, hands back what has not started, and lets the rest finish. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    await Promise.all([...this.#subscriptions].map((subscription) => subscription.cancel()));
    for (const pool of this.#pools) pool.recall();
    await Promise.all([...this.#subscriptions].map((subscription) => subscription.drain()));
    await Promise.all([...this.#pools].map((pool) => pool.close()));
  }

  /** For a host that is going: no one will ever read its copy of a broadcast. */
  async leave(): Promise<void> {
    const { settings, topology } = this.#version;
    const session = this.#host.broker.current;
    if (settings.broadcast && session) {
      await deleteOwnQueue(session, topology.queue.name).catch(() => {});
    }
  }

  /** Gives the broker back whatever has not finished. */
  async abandon(): Promise<void> {
    await Promise.all([...this.#subscriptions].map((subscription) => subscription.abandon()));
  }

  #versionOf(program: Program, settings: Settings): Version {
    const host = this.#host;
    const pool: Pool = new Pool(host.launcher, program, settings, {
      call: (job, request, timeout) => nestedCall(host, settings, job, request, timeout),
      down: (error) => this.#backOff(pool, error),
    });
    this.#pools.add(pool);
    const log = getLogger(["warren", "dispatch"]).with({ function: settings.name });
    return {
      host,
      file: program.file,
      settings,
      pool,
      log,
      topology: topologyOf(settings, host.name),
    };
  }

  #retire(pool: Pool): void {
    pool.close().then(() => this.#pools.delete(pool));
  }

  #open(): { kind: "open"; subscription: Subscription } {
    let version = this.#version;
    const { topology, settings, log, file } = version;
    // After a move to another queue, what still arrives from this one keeps to the old version.
    const current = (): Version =>
      version = this.#version.topology.queue.name === topology.queue.name ? this.#version : version;
    const subscription = new Subscription(this.#host.broker, {
      queue: topology.queue.name,
      prefetch: settings.concurrency,
      prepare: (session) =>
        declareTopology(session, current().topology).catch((error) => {
          throw new Error(`${file}: ${replyText(error)}`);
        }),
      handle: (delivery) => dispatch(delivery, current()),
      log,
    });
    this.#subscriptions.add(subscription);
    return { kind: "open", subscription };
  }

  /** Resolves when no more deliveries will come. */
  async #shut(cause: string): Promise<void> {
    const intake = this.#intake;
    this.#intake = { kind: "shut", cause };
    if (intake.kind === "shut") return;
    const { subscription } = intake;
    subscription.drain().then(() => this.#subscriptions.delete(subscription));
    await subscription.cancel();
  }

  /** While no worker can start, the messages wait in the queue, where another host may take them. */
  async #backOff(pool: Pool, error: LoadError): Promise<void> {
    const { signal } = this.#stopped;
    const isCurrent = (): boolean => this.#version.pool === pool && !signal.aborted;
    if (!isCurrent() || this.#intake.kind === "shut") return pool.recall();
    const { log } = this.#version;
    log.error("Cannot start a worker: {cause}. Messages stay in the queue until one starts", {
      ...{ event: "down", cause: error.message, stack: error.trace },
    });
    await this.#shut(error.message);
    pool.recall();
    for (let failures = 2; isCurrent(); failures++) {
      await pause(patience(failures, 30_000), signal);
      const warm = isCurrent() && await pool.warm().then(() => true, () => false);
      if (!warm || !isCurrent()) continue;
      this.#intake = this.#open();
      return log.info("A worker has started again", { event: "up" });
    }
  }
}
