import { WaitQueue } from "../async/wait_queue.ts";
import type { Job, JobOutcome, Worker, WorkerOutcome } from "./worker.ts";

/** A job that has no outcome yet. */
export interface Pending {
  job: Job;
  settle(outcome: JobOutcome): void;
}

/** Jobs that wait for a worker. One that leaves without being `taken` is withdrawn. */
export type Backlog = WaitQueue<Pending, "taken">;

export function enqueue(backlog: Backlog, pending: Pending): void {
  backlog.wait(pending, pending.job.signal)
    .then((taken) => taken || pending.settle({ kind: "withdrawn" }));
}

/** How many suspects run at once, each in a worker of its own. */
const MAX_WORKERS = 4;

/** Finds which call killed a shared worker, by running each suspect again in a worker to itself. */
export class Isolation {
  readonly waiting: Backlog = new WaitQueue();
  readonly #start: () => Promise<Worker | undefined>;
  #runners = 0;

  /** `start` resolves with nothing if no worker can be started. */
  constructor(start: () => Promise<Worker | undefined>) {
    this.#start = start;
  }

  add(suspect: Pending): void {
    enqueue(this.waiting, suspect);
    if (this.#runners < MAX_WORKERS) this.#runSuspects();
  }

  async #runSuspects(): Promise<void> {
    this.#runners++;
    let worker: Worker | undefined;
    for (const { item: suspect, resolve } of this.waiting) {
      resolve("taken");
      let result: WorkerOutcome = { kind: "suspect" };
      // This loops twice at most, since a call that kills a fresh worker fails for certain.
      while (result.kind === "suspect") {
        if (!worker?.serving) worker = await this.#start();
        const usable = suspect.job.signal.aborted ? undefined : worker;
        result = usable
          ? await new Promise((settle) => usable.run(suspect.job, settle))
          : { kind: "withdrawn" };
      }
      suspect.settle(result);
      if (result.kind === "failed") await result.stopped;
    }
    worker?.retire();
    this.#runners--;
  }
}
