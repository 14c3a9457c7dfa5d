// The workers of one version of one function: none while it is idle, one while it waits for I/O,
// and one for each core while it computes.

import { getLogger, type Logger } from "@logtape/logtape";
import { WaitQueue } from "../async/wait_queue.ts";
import type { Settings } from "../config/settings.ts";
import type { TaskMethod } from "../ipc/methods.ts";
import type { Failure } from "../message/outcome.ts";
import { type Backlog, enqueue, Isolation, type Pending } from "./isolation.ts";
import { CORES, type Launcher, type LoadError } from "./launcher.ts";
import type { Program } from "./program.ts";
import { couldShrink, shouldGrow } from "./scaling.ts";
import { type Job, type JobOutcome, type Owner, Worker } from "./worker.ts";
import { SAMPLE_INTERVAL } from "./worker_load.ts";

export interface PoolEvents {
  coldStart(): void;
  died(cause: Failure): void;
  /** No worker can be started. Every call is withdrawn until a `warm` succeeds. */
  down(error: LoadError): void;
}

/** A worker that the load does not need ends after this long, in milliseconds. */
const SHRINK_AFTER = 2000;

/** After a start has failed, the pool does not try to grow for this long. */
const GROWTH_BACKOFF = 5000;

/**
 * Only a pool that is `up` takes calls. It is `down` from a failed start until a worker starts
 * again. It is `closed`, for good, once `close` has seen the last call finish.
 */
type State = "up" | "down" | "closed";

export class Pool {
  readonly #settings: Settings;
  readonly #launch: () => ReturnType<Launcher["launch"]>;
  readonly #events: PoolEvents;
  readonly #owner: Owner;
  readonly #log: Logger;
  readonly #waiting: Backlog = new WaitQueue();
  /** Every worker, with those of `#isolation`. */
  readonly #workers = new Set<Worker>();
  /** The workers that take new calls. */
  #shared: Worker[] = [];
  readonly #isolation = new Isolation(() =>
    this.#start().catch((error) => this.#onStartFailed(error))
  );
  #state: State = "up";
  #growing?: Promise<void>;
  #timer?: ReturnType<typeof setInterval>;
  /** Calls that have no outcome yet, whether they wait or run. */
  #active = 0;
  /** Resolves when `#active` reaches 0. Created by the first `close` that has to wait. */
  #idle?: PromiseWithResolvers<void>;
  /** When the pool last had a call, last needed all its workers, and last failed to grow. */
  readonly #last = { busy: 0, needed: 0, failedGrowth: -Infinity };

  constructor(launcher: Launcher, program: Program, settings: Settings, events: PoolEvents) {
    this.#settings = settings;
    this.#launch = () => launcher.launch(program, settings);
    this.#events = events;
    this.#log = getLogger(["warren", "workers"]).with({ function: settings.name });
    this.#owner = {
      limits: settings,
      onProgress: () => this.#assign(),
      onExit: (worker, cause) => this.#onExit(worker, cause),
    };
  }

  get workers(): number {
    return this.#workers.size;
  }

  run<Name extends TaskMethod>(job: Job<Name>): Promise<JobOutcome<Name>> {
    if (job.signal.aborted || this.#state !== "up") {
      return Promise.resolve({ kind: "withdrawn" });
    }
    this.#active++;
    return new Promise((resolve) => {
      const settle = (outcome: JobOutcome): void => {
        resolve(outcome as JobOutcome<Name>);
        if (--this.#active > 0) return;
        this.#last.busy = performance.now();
        this.#idle?.resolve();
      };
      const worker = this.#waiting.size === 0 && this.#leastBusy(job);
      if (worker) return this.#runIn(worker, { job, settle });
      enqueue(this.#waiting, { job, settle });
      this.#assign();
    });
  }

  /** Starts a worker unless one is serving. Rejects with a `LoadError`. */
  async warm(): Promise<void> {
    if (!this.#shared.some((worker) => worker.serving)) await this.#grow();
    this.#enter("up");
  }

  /** Withdraws the calls that are still waiting for a worker. */
  withdraw(which: (job: Job) => boolean = () => true): void {
    for (const { item, resolve } of [...this.#waiting, ...this.#isolation.waiting]) {
      if (which(item.job)) resolve(undefined);
    }
  }

  /** Lets every call finish, and then ends the workers. */
  async close(): Promise<void> {
    if (this.#active > 0) await (this.#idle ??= Promise.withResolvers()).promise;
    this.#enter("closed");
    for (const worker of this.#workers) worker.retire();
    await Promise.all([...this.#workers].map(({ ended }) => ended));
  }

  #enter(state: State): void {
    if (this.#state !== "closed") this.#state = state;
  }

  #assign(): void {
    for (const { item, resolve } of this.#waiting) {
      const worker = this.#leastBusy(item.job);
      if (!worker) return this.#ensureWorker();
      resolve("taken");
      this.#runIn(worker, item);
    }
  }

  #runIn(worker: Worker, pending: Pending): void {
    worker.run(pending.job, (result) => {
      if (result.kind !== "suspect") return pending.settle(result);
      Promise.resolve(result.stopped).then(() => this.#isolation.add(pending));
    });
  }

  #leastBusy(job: Job): Worker | undefined {
    let best: Worker | undefined;
    for (const worker of this.#shared) {
      if (worker.size < (best?.size ?? Infinity) && worker.hasRoomFor(job)) best = worker;
    }
    return best;
  }

  #ensureWorker(): void {
    if (this.#growing || this.#state !== "up") return;
    if (!this.#shared.some((worker) => worker.serving)) {
      this.#grow().catch((e) => this.#onStartFailed(e));
    }
  }

  #grow(): Promise<void> {
    return this.#growing ??= this.#start().finally(() => this.#growing = undefined).then(
      (worker) => {
        this.#shared.push(worker);
        this.#enter("up");
        this.#last.busy = this.#last.needed = performance.now();
        this.#assign();
      },
    );
  }

  async #start(): Promise<Worker> {
    const worker = new Worker(await this.#launch(), this.#owner);
    if (this.#workers.size === 0) this.#events.coldStart();
    this.#workers.add(worker);
    this.#timer ??= setInterval(() => this.#scale(), SAMPLE_INTERVAL);
    if (this.#state === "closed") worker.retire();
    return worker;
  }

  #onStartFailed(error: LoadError): undefined {
    this.#enter("down");
    this.#events.down(error);
    this.withdraw();
  }

  #scale(): void {
    const { idle } = this.#settings;
    const now = performance.now();
    this.#shared = this.#shared.filter((worker) => worker.serving);
    const loads = this.#shared.map(({ load }) => load.utilization);
    if (!couldShrink(loads)) this.#last.needed = now;

    if (loads.length === 0) {
      if (this.#waiting.size > 0) this.#ensureWorker();
    } else if (shouldGrow(loads, this.#active, CORES)) {
      if (this.#growing || now - this.#last.failedGrowth < GROWTH_BACKOFF) return;
      this.#grow().catch(({ message: cause }) => {
        this.#last.failedGrowth = performance.now();
        this.#log.warn("Cannot start another worker: {cause}", { cause });
      });
    } else if (now - this.#last.needed > SHRINK_AFTER) {
      this.#shared.pop()?.retire();
    } else if (idle !== false && this.#active === 0 && now - this.#last.busy > idle) {
      for (const worker of this.#shared) worker.retire();
    }
  }

  #onExit(worker: Worker, cause: Failure | undefined): void {
    this.#workers.delete(worker);
    this.#shared = this.#shared.filter((other) => other !== worker);
    if (cause) {
      this.#events.died(cause);
      this.#log.warn("A worker ended: {cause}", { cause: cause.message, code: cause.code });
    }
    if (this.#workers.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
    this.#assign();
    // The warm worker is replaced after a delay, in case the function's workers keep dying.
    if (this.#settings.idle === false) {
      Deno.unrefTimer(+setTimeout(() => this.#ensureWorker(), 1000));
    }
  }
}
