// One function on one host: the version that new deliveries go to, and those that are draining.

import { getLogger } from "@logtape/logtape";
import { messageOf } from "../api/errors.ts";
import { AGAIN, retry } from "../async/retry.ts";
import { type OpenCall, sendRequest } from "../broker/rpc/caller.ts";
import { declareTopology, topologyOf } from "../broker/topology/topology.ts";
import type { Settings } from "../config/settings.ts";
import { Stats } from "../dispatch/stats.ts";
import type { Callee, Host, Version } from "../dispatch/version.ts";
import type { Content } from "../message/message.ts";
import type { LoadError } from "../workers/load_error.ts";
import { Pool } from "../workers/pool.ts";
import type { Program } from "../workers/program.ts";
import { Intake } from "./intake.ts";
import { callLocally } from "./local_call.ts";
import { PauseState } from "./pause_state.ts";
import { QueueUpkeep } from "./queue_upkeep.ts";
import { type EndpointState, isConsuming } from "./state.ts";
import { StoreDuties } from "./store_duties.ts";

export class Endpoint implements Callee {
  readonly stats: Stats = new Stats();
  readonly upkeep: QueueUpkeep;
  readonly pauseState: PauseState = new PauseState(this);
  readonly #host: Host;
  readonly #stopped = new AbortController();
  readonly #duties = new StoreDuties(() => isConsuming(this.state));
  readonly #intake: Intake;
  /** The current version's pool, and those of earlier versions that still have work to finish. */
  readonly #pools = new Set<Pool>();
  #version: Version;

  constructor(host: Host, program: Program, settings: Settings) {
    this.#host = host;
    this.#version = this.#versionOf(program, settings);
    this.#intake = new Intake(
      () => this.#version,
      this.#duties,
      (session) => this.pauseState.learn(session),
    );
    this.upkeep = new QueueUpkeep(() => this.#version, this.#intake);
    this.#duties.update(this.#version);
    if (settings.idle === false) this.#warm();
  }

  get version(): Version {
    return this.#version;
  }

  get state(): EndpointState {
    return this.#intake.state;
  }

  get isIdle(): boolean {
    return this.#intake.isIdle;
  }

  /** The number of workers, with those of versions that are draining. */
  get workers(): number {
    return [...this.#pools].reduce((sum, { workers }) => sum + workers, 0);
  }

  /** For `pauseState`. This host takes no messages until `resume`. Calls under way finish. */
  async pause(): Promise<void> {
    this.#intake.reasons.add("paused");
    for (const pool of this.#pools) pool.withdraw();
    await this.#intake.cancelled();
  }

  resume(): void {
    if (this.state.kind !== "paused") return;
    this.#intake.reasons.remove("paused");
    this.#warm();
  }

  /** Resolves when the latest attempt to consume has succeeded or failed. */
  started(): Promise<void> {
    return this.#intake.started();
  }

  call(call: OpenCall, caller: string): Promise<Content | undefined> {
    const serve = (): Promise<Content | undefined> =>
      callLocally(this.#intake.localScope, this.#version, call, caller);
    // The function may have been paused while this host was disconnected.
    return this.pauseState.learn(call.session)?.then(serve, () => sendRequest(call)) ?? serve();
  }

  /** The new version is ready before the old one drains. If it cannot be, this throws. */
  async swap(program: Program, settings: Settings): Promise<void> {
    const { broker } = this.#host;
    const { signal } = this.#stopped;
    const [before, after] = [this.#version, this.#versionOf(program, settings)];
    try {
      if (before.pool.workers > 0 || settings.idle === false) await after.pool.warm();
      await broker.withSession(
        (session) => declareTopology(session, after.topology, this.#host.exchanges()),
        signal,
      );
      signal.throwIfAborted();
      // A host that is stopping finishes what it has started with the version that it has.
      if (this.state.kind === "stopped") throw new Error("The host is stopping");
    } catch (error) {
      this.#retire(after.pool);
      throw error;
    }
    this.#version = after;
    this.#retire(before.pool);
    this.#intake.update();
    this.#intake.reasons.remove("no_worker");
    this.#duties.update(after);
    try {
      await broker.withSession(
        (session) => this.upkeep.afterSwap(session, before),
        signal,
      );
    } catch (error) {
      if (!signal.aborted) after.log.error("Cannot unbind: {cause}", { cause: messageOf(error) });
    }
  }

  /** Requeues what has not started. The calls of this host's other functions are still served. */
  async stopConsuming(): Promise<void> {
    this.#intake.stopConsuming();
    for (const pool of this.#pools) pool.withdraw(({ nested }) => !nested);
    await this.#intake.cancelled();
  }

  /** Stops consuming, requeues what has not started, and lets the rest finish. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    this.#intake.stop();
    for (const pool of this.#pools) pool.withdraw();
    await Promise.all([this.#intake.drain(), this.#duties.stopSchedule()]);
    await Promise.all([this.#duties.stop(), ...[...this.#pools].map((pool) => pool.close())]);
  }

  /** Closes the channels, so that the broker requeues every unacked message. */
  abandon(): Promise<void> {
    return this.#intake.abandon();
  }

  #versionOf(program: Program, settings: Settings): Version {
    const host = this.#host;
    const pool: Pool = new Pool(host.groups, program, settings, {
      coldStart: () => this.stats.coldStarts++,
      died: ({ code }) => this.stats.workerDeaths[code] = (this.stats.workerDeaths[code] ?? 0) + 1,
      down: (error) => this.#awaitWorker(pool, error),
    });
    this.#pools.add(pool);
    const log = getLogger(["warren", "dispatch"]).with({ function: settings.name });
    const topology = topologyOf(settings, host.name);
    const [debug, { file }] = [log.isEnabledFor("debug"), program];
    return { host, file, settings, pool, log, debug, topology, stats: this.stats };
  }

  #warm(): void {
    const { pool } = this.#version;
    pool.warm().catch((error) => this.#awaitWorker(pool, error));
  }

  #retire(pool: Pool): void {
    pool.close().then(() => this.#pools.delete(pool));
  }

  /** While no worker can start, the messages wait in the queue, where another host may take them. */
  async #awaitWorker(pool: Pool, error: LoadError): Promise<void> {
    const { reasons } = this.#intake;
    const { signal } = this.#stopped;
    const isCurrent = (): boolean => this.#version.pool === pool && !signal.aborted;
    if (!isCurrent() || reasons.has("no_worker")) return;
    const { log } = this.#version;
    log.error("Cannot start a worker: {cause}. Messages stay in the queue until one starts", {
      event: "down",
      cause: error.message,
      stack: error.trace,
    });
    reasons.add("no_worker", error.message);
    await retry(signal, (failures) => {
      if (failures === 0) return AGAIN;
      return isCurrent() ? pool.warm().catch(() => AGAIN) : undefined;
    }, { first: 400, longest: 30_000 }).catch(() => {});
    if (!isCurrent()) return;
    reasons.remove("no_worker");
    log.info("A worker has started again", { event: "up" });
  }
}
