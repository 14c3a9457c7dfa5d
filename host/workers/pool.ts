// The calls of one version of one function, and its share of its group's workers.

import { Deferred } from "../async/deferred.ts";
import { WaitQueue } from "../async/wait_queue.ts";
import type { Settings } from "../config/settings.ts";
import type { TaskMethod } from "../ipc/methods.ts";
import { asRerun } from "../ipc/task.ts";
import type { Failure } from "../message/outcome.ts";
import type { Group, Groups } from "./group.ts";
import { type Backlog, enqueue, type Pending } from "./isolation.ts";
import type { LoadError } from "./load_error.ts";
import type { Member } from "./member.ts";
import type { Program } from "./program.ts";
import { hasBacklog } from "./scaling.ts";
import type { Returned } from "./validate.ts";
import type { Job, JobOutcome, Worker } from "./worker.ts";

export interface PoolEvents {
  coldStart(): void;
  died(cause: Failure): void;
  /** No worker can be started. Every call is withdrawn until a `warm` succeeds. */
  down(error: LoadError): void;
}

/**
 * Only a pool that is `up` takes calls. It is `down` from a failed start until a worker starts
 * again. It is `closed`, for good, once `close` has seen the last call finish.
 */
type State = "up" | "down" | "closed";

/** The longest that a result waits for others, in milliseconds. */
const HOLD = 40;

export class Pool implements Member {
  readonly program: Program;
  readonly settings: Settings;
  readonly events: PoolEvents;
  active = 0;
  lastBusy = 0;
  readonly #group: Group;
  readonly #waiting: Backlog = new WaitQueue();
  /** Results that wait for others: see `hasBacklog`. Their worker's death cannot lose them. */
  readonly #held = new Deferred(HOLD);
  #state: State = "up";
  #starting?: Promise<void>;
  /** Resolves when `active` reaches 0. Created by the first `close` that has to wait. */
  #idle?: PromiseWithResolvers<void>;

  constructor(groups: Groups, program: Program, settings: Settings, events: PoolEvents) {
    this.program = program;
    this.settings = settings;
    this.events = events;
    this.#group = groups.join(this);
  }

  get workers(): number {
    return this.#group.workersOf(this).length;
  }

  run<Name extends TaskMethod>(job: Job<Name>): Promise<JobOutcome<Name>> {
    if (job.signal.aborted || this.#state !== "up") {
      return Promise.resolve({ kind: "withdrawn" });
    }
    this.active++;
    return new Promise((resolve) => {
      const settle = (outcome: JobOutcome): void => {
        resolve(outcome as JobOutcome<Name>);
        if (--this.active > 0) return;
        this.lastBusy = performance.now();
        this.#idle?.resolve();
      };
      const worker = this.#waiting.size === 0 && this.#group.workerFor(this, job);
      if (worker) return this.#runIn(worker, { job, settle });
      enqueue(this.#waiting, { job, settle });
      this.#group.backlogged.add(this);
      this.assign();
    });
  }

  /** Starts a worker unless one is serving. Rejects with a `LoadError`. */
  async warm(): Promise<void> {
    try {
      if (!this.#group.serves(this)) await this.#start();
      this.#enter("up");
    } finally {
      this.assign();
    }
  }

  /** Withdraws the calls that are still waiting for a worker. */
  withdraw(which: (job: Job) => boolean = () => true): void {
    for (const { item, resolve } of [...this.#waiting, ...this.#group.isolation.waitingOf(this)]) {
      if (which(item.job)) resolve(undefined);
    }
  }

  /** Lets every call finish, and then ends the workers that no other function needs. */
  async close(): Promise<void> {
    if (this.active > 0) await (this.#idle ??= Promise.withResolvers()).promise;
    this.#enter("closed");
    await this.#group.remove(this);
  }

  assign(): boolean {
    const before = this.#waiting.size;
    for (const { item, resolve } of this.#waiting) {
      const worker = this.#group.workerFor(this, item.job);
      if (!worker) break;
      resolve("taken");
      this.#runIn(worker, item);
    }
    if (this.#waiting.size > 0) {
      this.ensureWorker();
      this.#group.onBacklog(this, this.#waiting.size);
    } else this.#group.backlogged.delete(this);
    return this.#waiting.size < before;
  }

  ensureWorker(): void {
    if (this.#starting || this.#state !== "up" || this.#group.serves(this)) return;
    this.#start().then(() => this.assign(), (error) => this.#onStartFailed(error));
  }

  #enter(state: State): void {
    if (this.#state !== "closed") this.#state = state;
  }

  #start(): Promise<void> {
    return this.#starting ??= this.#group.serve(this).finally(() => this.#starting = undefined);
  }

  #runIn(worker: Worker, pending: Pending): void {
    worker.run(this, pending.job, (result) => {
      if (result.kind === "returned" && this.#mayHold(pending.job, result)) {
        return this.#held.add(() => pending.settle(result));
      }
      this.#held.runAll();
      if (result.kind !== "suspect") return pending.settle(result);
      const rerun = { ...pending, job: asRerun(pending.job) };
      Promise.resolve(result.stopped).then(() =>
        this.#group.isolation.add(this, rerun, (error) => this.#onStartFailed(error))
      );
    });
  }

  /** A call on this host is waiting for a `nested` job, and its result wakes no one else. */
  #mayHold({ nested }: Job, result: Returned<TaskMethod>): boolean {
    const ended = this.#held.size + 1;
    const waiting = this.#waiting.size;
    // The worker's count may include calls that have given up.
    const queued = "queued" in result ? Math.min(result.queued, this.active - ended - waiting) : 0;
    return !nested && hasBacklog(waiting + queued, this.active - ended, this.settings.concurrency);
  }

  #onStartFailed(error: LoadError): void {
    this.#enter("down");
    this.events.down(error);
    this.withdraw();
  }
}
