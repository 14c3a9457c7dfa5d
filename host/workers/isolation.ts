import { WaitQueue } from "../async/wait_queue.ts";
import type { Job, JobOutcome, Result, Worker } from "./worker.ts";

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
const CELLS = 4;

/** Runs again, one to a worker, the calls that shared a worker when it died. */
export class Isolation {
  readonly waiting: Backlog = new WaitQueue();
  readonly #start: () => Promise<Worker | undefined>;
  #cells = 0;

  /** `start` resolves with nothing if no worker can be had. */
  constructor(start: () => Promise<Worker | undefined>) {
    this.#start = start;
  }

  add(suspect: Pending): void {
    enqueue(this.waiting, suspect);
    if (this.#cells < CELLS) this.#runCell();
  }

  async #runCell(): Promise<void> {
    this.#cells++;
    let worker: Worker | undefined;
    for (const { item: suspect, resolve } of this.waiting) {
      resolve("taken");
      let result: Result = { kind: "suspect" };
      // Twice at most: a call that fails in a fresh worker is no suspect any more.
      while (result.kind === "suspect") {
        if (!worker?.serving) worker = await this.#start();
        const cell = suspect.job.signal.aborted ? undefined : worker;
        result = cell
          ? await new Promise((settle) => cell.run(suspect.job, settle))
          : { kind: "withdrawn" };
      }
      suspect.settle(result);
      if (result.kind === "failed") await result.stopped;
    }
    worker?.retire();
    this.#cells--;
  }
}
