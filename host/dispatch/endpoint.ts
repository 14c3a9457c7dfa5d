// One function on one host: the version that new deliveries go to, and those that are draining.

import { getLogger } from "@logtape/logtape";
import { backoffDelay } from "../async/retry.ts";
import { sleep } from "../async/sleep.ts";
import { declareTopology, deleteOwnQueue, topologyOf, unbindRemoved } from "../broker/topology.ts";
import type { Settings } from "../contract/config.ts";
import { messageOf } from "../contract/errors.ts";
import type { LoadError } from "../workers/launcher.ts";
import { Pool } from "../workers/pool.ts";
import type { Program } from "../workers/process.ts";
import { StoreDuties } from "./flow/store_duties.ts";
import { Intake, type IntakeState, sameIntake } from "./intake.ts";
import { nestedCall } from "./nested_call.ts";
import { Stats } from "./stats.ts";
import type { Host, Version } from "./version.ts";

export type EndpointState = IntakeState | { kind: "paused" | "stopped" };

/** How often a function that is paused, throttled or down looks after its queue, in milliseconds. */
const UPKEEP = 5000;

export class Endpoint {
  readonly stats: Stats = new Stats();
  readonly #host: Host;
  readonly #stopped = new AbortController();
  readonly #duties = new StoreDuties();
  readonly #intake = new Intake(() => this.#version, this.#duties);
  /** The current one, and those that still have work to finish. */
  readonly #pools = new Set<Pool>();
  #version: Version;
  #paused = false;

  constructor(host: Host, program: Program, settings: Settings) {
    this.#host = host;
    this.#version = this.#versionOf(program, settings);
    this.#intake.open();
    this.#duties.update(this.#version);
    const { pool } = this.#version;
    if (settings.idle === false) pool.warm().catch((error) => this.#backOff(pool, error));
    this.#tend();
  }

  get version(): Version {
    return this.#version;
  }

  get state(): EndpointState {
    if (this.#stopped.signal.aborted) return { kind: "stopped" };
    return this.#paused ? { kind: "paused" } : this.#intake.state;
  }

  /** With those of versions that are draining. */
  get workers(): number {
    return [...this.#pools].reduce((sum, { workers }) => sum + workers, 0);
  }

  /** This host takes no messages until `resume`, even after an edit. Calls under way finish. */
  async pause(): Promise<void> {
    this.#paused = true;
    await this.#intake.shut("It is paused");
    for (const pool of this.#pools) pool.recall();
  }

  resume(): void {
    if (this.state.kind !== "paused") return;
    this.#paused = false;
    const { pool } = this.#version;
    this.#intake.open();
    pool.warm().catch((error) => this.#backOff(pool, error));
  }

  /** Resolves when the latest attempt to consume has succeeded or failed. */
  started(): Promise<void> {
    return this.#intake.started();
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
    } catch (error) {
      this.#retire(after.pool);
      throw error;
    }
    this.#version = after;
    this.#retire(before.pool);
    if (!sameIntake(before, after) || this.state.kind === "failing") this.#reopen();
    this.#duties.update(after);
    try {
      await broker.withSession(
        (session) => unbindRemoved(session, before.topology, after.topology),
        signal,
      );
    } catch (error) {
      if (!signal.aborted) after.log.error("Cannot unbind: {cause}", { cause: messageOf(error) });
    }
  }

  /** Stops consuming, hands back what has not started, and lets the rest finish. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    await Promise.all([this.#intake.shut("It has stopped"), this.#duties.stopSchedule()]);
    for (const pool of this.#pools) pool.recall();
    await this.#intake.drain();
    await Promise.all([this.#duties.stop(), ...[...this.#pools].map((pool) => pool.close())]);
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
  abandon(): Promise<void> {
    return this.#intake.abandon();
  }

  #versionOf(program: Program, settings: Settings): Version {
    const host = this.#host;
    const pool: Pool = new Pool(host.launcher, program, settings, {
      call: (job, request, timeout) => nestedCall(host, settings, job, request, timeout),
      coldStart: () => this.stats.coldStarts++,
      died: ({ code }) => this.stats.workerDeaths[code] = (this.stats.workerDeaths[code] ?? 0) + 1,
      down: (error) => this.#backOff(pool, error),
    });
    this.#pools.add(pool);
    const log = getLogger(["warren", "dispatch"]).with({ function: settings.name });
    const topology = topologyOf(settings, host.name);
    return { host, file: program.file, settings, pool, log, topology, stats: this.stats };
  }

  async #tend(): Promise<void> {
    const { signal } = this.#stopped;
    while (true) {
      await sleep(UPKEEP, signal);
      if (signal.aborted) return;
      const session = this.#host.broker.current;
      // What is wrong is reported when the function next tries to consume.
      if (session) await this.#intake.tend(session).catch(() => {});
    }
  }

  #reopen(): void {
    if (!this.#paused) this.#intake.open();
  }

  #retire(pool: Pool): void {
    pool.close().then(() => this.#pools.delete(pool));
  }

  /** While no worker can start, the messages wait in the queue, where another host may take them. */
  async #backOff(pool: Pool, error: LoadError): Promise<void> {
    const { signal } = this.#stopped;
    const isCurrent = (): boolean => this.#version.pool === pool && !signal.aborted;
    if (!isCurrent() || this.#intake.isShut) return pool.recall();
    const { log } = this.#version;
    log.error("Cannot start a worker: {cause}. Messages stay in the queue until one starts", {
      event: "down",
      cause: error.message,
      stack: error.trace,
    });
    await this.#intake.shut(error.message);
    pool.recall();
    for (let failures = 2; isCurrent(); failures++) {
      await sleep(backoffDelay(failures, { longest: 30_000 }), signal);
      const warm = isCurrent() && await pool.warm().then(() => true, () => false);
      if (!warm || !isCurrent()) continue;
      this.#reopen();
      return log.info("A worker has started again", { event: "up" });
    }
  }
}
