import type { Outcome } from "../contract/outcome.ts";
import type { Job, Result, Worker } from "./worker.ts";

export interface Waiting {
  job: Job;
  settle(outcome: Outcome): void;
}

/** How many suspects run at once, each in a worker of its own. */
const CELLS = 4;

/** Runs again, one to a worker, the calls that shared a worker when it died. */
export class Isolation {
  readonly waiting: Set<Waiting> = new Set();
  readonly #start: () => Promise<Worker | undefined>;
  #cells = 0;

  /** `start` resolves with nothing if no worker can be had. */
  constructor(start: () => Promise<Worker | undefined>) {
    this.#start = start;
  }

  add(suspect: Waiting): void {
    this.waiting.add(suspect);
    if (this.#cells < CELLS) this.#runCell();
  }

  async #runCell(): Promise<void> {
    this.#cells++;
    let worker: Worker | undefined;
    for (const suspect of this.waiting) {
      this.waiting.delete(suspect);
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
