import { type Waiter, WaitQueue } from "../async/wait_queue.ts";
import type { LoadError } from "./load_error.ts";
import type { Member } from "./member.ts";
import type { Job, JobOutcome, Worker } from "./worker.ts";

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

/** How many suspects of one group run at once, each in a worker of its own. */
const MAX_WORKERS = 4;

/** The suspects of one function. */
interface Suspects {
  member: Member;
  waiting: Backlog;
  runners: number;
  onStartFailed(error: LoadError): void;
}

/**
 * Finds which call killed a shared worker, by running each suspect again in a worker to itself.
 * That worker loads no other function, so no neighbour's code can be the cause there.
 */
export class Isolation {
  readonly #suspects = new Map<Member, Suspects>();
  readonly #start: (member: Member) => Promise<Worker>;
  #runners = 0;

  constructor(start: (member: Member) => Promise<Worker>) {
    this.#start = start;
  }

  waitingOf(member: Member): Iterable<Waiter<Pending, "taken">> {
    return this.#suspects.get(member)?.waiting ?? [];
  }

  add(member: Member, suspect: Pending, onStartFailed: Suspects["onStartFailed"]): void {
    const suspects: Suspects = this.#suspects.get(member) ??
      { member, waiting: new WaitQueue(), runners: 0, onStartFailed };
    this.#suspects.set(member, suspects);
    enqueue(suspects.waiting, suspect);
    // A dead worker's calls all come at once, and the runners are shared out among them.
    queueMicrotask(() => this.#runners < MAX_WORKERS && this.#run());
  }

  async #run(): Promise<void> {
    this.#runners++;
    for (let suspects; (suspects = this.#leastServed());) {
      suspects.runners++;
      await this.#runSome(suspects);
      suspects.runners--;
      // It goes to the back, behind those that have not had a turn.
      this.#suspects.delete(suspects.member);
      this.#suspects.set(suspects.member, suspects);
    }
    if (--this.#runners === 0) this.#suspects.clear();
  }

  #leastServed(): Suspects | undefined {
    return [...this.#suspects.values()].filter(({ waiting }) => waiting.size > 0)
      .sort((a, b) => a.runners - b.runners)[0];
  }

  async #runSome(suspects: Suspects): Promise<void> {
    const { member, waiting, onStartFailed } = suspects;
    let turn = waiting.size;
    let worker: Worker | void = undefined;
    for (const { item: suspect, resolve } of waiting) {
      resolve("taken");
      // This loops twice at most, since a call that kills a fresh worker fails for certain.
      for (let isSuspect = true; isSuspect;) {
        if (!worker?.serving) worker = await this.#start(member).catch(onStartFailed);
        if (!worker || suspect.job.signal.aborted) {
          suspect.settle({ kind: "withdrawn" });
          break;
        }
        isSuspect = await runAgain(worker, member, suspect);
      }
      // A function whose calls keep failing must not keep the runners from its neighbours.
      const hasHadShare = --turn <= 0 || suspects.runners > 1;
      if (hasHadShare && this.#leastServed()?.runners === 0) break;
    }
    worker?.retire();
  }
}

/**
 * Resolves when the worker is free for the next suspect, with true if this one has no outcome yet.
 * A stream may never end, so one that has begun is left to run beside the next.
 */
function runAgain(worker: Worker, member: Member, { job, settle }: Pending): Promise<boolean> {
  return new Promise((resolve) => {
    job.whenStreaming?.().then(() => resolve(false));
    worker.run(member, job, async (result) => {
      if (result.kind === "suspect") worker.retire();
      else settle(result);
      if ("stopped" in result) await result.stopped;
      resolve(result.kind === "suspect");
    });
  });
}
