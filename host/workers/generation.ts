// The workers that have loaded one lineup: one while its functions wait for I/O, one for each core
// while they compute, and none once they are idle.

import { getLogger } from "@logtape/logtape";
import { logFieldsOf } from "./lineup.ts";
import type { Member } from "./member.ts";
import { type CoreBudget, couldShrink, isFarBehind, shouldGrow } from "./scaling.ts";
import type { Job, Worker } from "./worker.ts";
import { SAMPLE_INTERVAL } from "./worker_load.ts";

/** A worker that the load does not need ends after this long, in milliseconds. */
const SHRINK_AFTER = 2000;

/** After a start has failed, a generation does not try to grow for this long. */
const GROWTH_BACKOFF = 5000;

const log = getLogger(["warren", "workers"]);

export class Generation {
  /** Those whose calls go here. A member leaves for a later generation, and none joins. */
  readonly #members: Set<Member>;
  readonly #start: (lineup: Member[]) => Promise<Worker>;
  readonly #budget: CoreBudget;
  readonly #timer = setInterval(() => this.#scale(), SAMPLE_INTERVAL);
  #workers: Worker[] = [];
  #growing = false;
  /** When it last gained a worker, last needed all of them, and last failed to grow. */
  readonly #last = { grown: 0, needed: 0, failedGrowth: -Infinity };

  /** `start` rejects unless the whole lineup has loaded. */
  constructor(
    members: Member[],
    first: Worker,
    budget: CoreBudget,
    start: (lineup: Member[]) => Promise<Worker>,
  ) {
    this.#members = new Set(members);
    this.#start = start;
    this.#budget = budget;
    budget.users.add(this);
    this.#add(first);
  }

  get serving(): boolean {
    return this.#workers.some((worker) => worker.serving);
  }

  get demand(): number {
    return this.#workers.reduce((sum, { load }) => sum + load.utilization, Number(this.#growing));
  }

  get members(): Member[] {
    return [...this.#members];
  }

  leastBusy(job: Job): Worker | undefined {
    let best: Worker | undefined;
    for (const worker of this.#workers) {
      if (worker.size < (best?.size ?? Infinity) && worker.hasRoomFor(job)) best = worker;
    }
    return best;
  }

  /** `waiting` calls have found no room in any worker. */
  onBacklog(waiting: number): void {
    const workers = this.#workers.filter(({ serving }) => serving);
    if (workers.length === 0) return;
    const costs = workers.map(({ load }) => load.processorCost);
    const unstarted = workers.reduce((sum, { notStarted }) => sum + notStarted, waiting);
    if (isFarBehind(costs, unstarted, this.#mostWorkers)) this.#grow();
  }

  /** When the last member has left, the workers finish their calls and end. */
  remove(member: Member): void {
    this.#members.delete(member);
    if (this.#members.size === 0) this.#end();
  }

  /** A second worker would take calls past the debugger's breakpoints. */
  get #mostWorkers(): number {
    return this.#workers[0].inspected ? 1 : this.#budget.cores;
  }

  #end(): void {
    clearInterval(this.#timer);
    this.#budget.users.delete(this);
    for (const worker of this.#workers.splice(0)) worker.retire();
    for (const member of this.#members) member.assign();
  }

  #add(worker: Worker): void {
    this.#workers.push(worker);
    this.#last.grown = this.#last.needed = performance.now();
  }

  #scale(): void {
    const now = performance.now();
    this.#workers = this.#workers.filter((worker) => worker.serving);
    if (this.#workers.length === 0) return this.#end();
    const { members } = this;
    const loads = this.#workers.map(({ load }) => load.utilization);
    if (!couldShrink(loads)) this.#last.needed = now;

    const calls = members.reduce((sum, { active }) => sum + active, 0);
    if (shouldGrow(loads, calls, this.#mostWorkers)) this.#grow();
    else if (now - this.#last.needed > SHRINK_AFTER) {
      this.#workers.pop()?.retire();
    } else if (members.every((member) => this.#isIdle(member, now))) this.#end();
  }

  #isIdle({ active, lastBusy, settings: { idle } }: Member, now: number): boolean {
    return idle !== false && active === 0 && now - Math.max(lastBusy, this.#last.grown) > idle;
  }

  async #grow(): Promise<void> {
    const hasFailed = performance.now() - this.#last.failedGrowth < GROWTH_BACKOFF;
    if (this.#growing || hasFailed || !this.#budget.hasSpare) return;
    const lineup = this.members;
    this.#growing = true;
    try {
      const worker = await this.#start(lineup);
      // The generation has ended meanwhile.
      if (this.#workers.length === 0) return worker.retire();
      this.#add(worker);
      for (const member of this.#members) member.assign();
    } catch (error) {
      this.#last.failedGrowth = performance.now();
      const cause = (error as Error).message;
      log.warn("Cannot start another worker: {cause}", { ...logFieldsOf(lineup), cause });
    } finally {
      this.#growing = false;
    }
  }
}
