// The functions that share worker processes. A function with no `group` is a group of one.
//
// A worker loads its lineup when it starts, and nothing later. So a member that no worker has
// loaded gets a new generation, which takes all the other members over from the one before.

import { getLogger } from "@logtape/logtape";
import { sleep } from "../async/sleep.ts";
import type { Failure } from "../message/outcome.ts";
import { Generation } from "./generation.ts";
import { Isolation } from "./isolation.ts";
import { CORES, type Launcher, type LoadedProcess, type Purpose } from "./launcher.ts";
import { lineupsOf, logFieldsOf } from "./lineup.ts";
import type { LoadError } from "./load_error.ts";
import type { Member } from "./member.ts";
import type { Loadable } from "./program.ts";
import { CoreBudget } from "./scaling.ts";
import { type Job, Worker } from "./worker.ts";

/** After a member has left, its code stays loaded for this long, in case others follow. */
const LEAVE_DELAY = 1000;

/** The worker of `idle: false` is replaced after this long, in case workers keep dying. */
const RESTART_DELAY = 1000;

const log = getLogger(["warren", "workers"]);

/** The named groups of one host. */
export class Groups {
  readonly #launcher: Launcher;
  readonly #budget = new CoreBudget(CORES);
  readonly #named = new Map<string, Group>();

  constructor(launcher: Launcher) {
    this.#launcher = launcher;
  }

  join(member: Member): Group {
    const { group: name } = member.settings;
    const group = (name && this.#named.get(name)) || new Group(this.#launcher, this.#budget);
    if (name) this.#named.set(name, group);
    return group.add(member);
  }
}

export class Group {
  readonly isolation: Isolation = new Isolation((member) => this.#startWhole([member], [member]));
  /** The members that have calls waiting for room, in the order of their turns. */
  readonly backlogged: Set<Member> = new Set();
  readonly #launcher: Launcher;
  readonly #budget: CoreBudget;
  /** The newest first. */
  #members: Member[] = [];
  readonly #generations = new Map<Member, Generation>();
  /** Every worker, with those of `isolation` and those that drain. */
  readonly #workers = new Set<Worker>();
  /** The members that wait for a new generation. */
  readonly #requests = new Map<Member, PromiseWithResolvers<void>>();
  /** The members whose last load failed. */
  readonly #failures = new WeakMap<Loadable, LoadError>();
  #starting = false;

  constructor(launcher: Launcher, budget: CoreBudget) {
    this.#budget = budget;
    this.#launcher = launcher;
  }

  add(member: Member): this {
    this.#members.unshift(member);
    return this;
  }

  /** For a member with no call left. Resolves when the workers that no other needs have ended. */
  async remove(member: Member): Promise<void> {
    const newest = this.#members.find(({ program }) => program.name === member.program.name);
    this.#members = this.#members.filter((other) => other !== member);
    const generation = this.#generations.get(member);
    this.#generations.delete(member);
    this.backlogged.delete(member);
    generation?.remove(member);
    if (generation?.serving && member === newest) {
      Deno.unrefTimer(+setTimeout(() => this.#replace(generation), LEAVE_DELAY));
    }
    const ending = this.#members.length > 0 ? this.workersOf(member) : [...this.#workers];
    await Promise.all(ending.filter(({ serving }) => !serving).map(({ ended }) => ended));
  }

  /** Every worker that has loaded `member`. */
  workersOf(member: Member): Worker[] {
    return [...this.#workers].filter(({ lineup }) => lineup.includes(member));
  }

  serves(member: Member): boolean {
    return this.#generations.get(member)?.serving ?? false;
  }

  workerFor(member: Member, job: Job): Worker | undefined {
    return this.#generations.get(member)?.leastBusy(job);
  }

  onBacklog(member: Member, waiting: number): void {
    this.#generations.get(member)?.onBacklog(waiting);
  }

  /** Starts a generation that has `member`. Rejects with a `LoadError`. */
  async serve(member: Member): Promise<void> {
    // One that keeps failing must not restart or hold up its neighbours at each of its tries.
    if (this.#failures.has(member) && this.#members.length > 1) {
      (await this.#startWhole([member])).retire();
      if (this.serves(member)) return;
    }
    await this.#request(member);
  }

  #replace(generation: Generation): void {
    // If they cannot load now, they stay where they are.
    if (generation.serving) this.#request(generation.members[0]).catch(() => {});
  }

  #request(member: Member): Promise<void> {
    const request = this.#requests.get(member) ?? Promise.withResolvers();
    this.#requests.set(member, request);
    if (!this.#starting) this.#startRequested();
    return request.promise;
  }

  /** One start at a time, which answers the requests of all whom it loads. */
  async #startRequested(): Promise<void> {
    this.#starting = true;
    // The versions that are deployed together all join within this turn of the event loop.
    if (this.#members[0]?.settings.group) await sleep(0);
    for (const [member, request] of this.#requests) {
      const usable = this.#members.filter((other) =>
        other === member || !this.#failures.get(other)?.fatal
      );
      const lineup = lineupsOf(usable).find((lineup) => lineup.includes(member));
      if (lineup) await this.#startGeneration(lineup.reverse());
      // It has left the group meanwhile.
      else if (this.#requests.delete(member)) request.resolve();
    }
    this.#starting = false;
  }

  async #startGeneration(lineup: Member[]): Promise<void> {
    const { process, failures } = await this.#launch(lineup, "first");
    const loaded = lineup.filter((one) => !failures.has(one) && this.#members.includes(one));
    const asking = loaded.filter((member) => this.#requests.has(member));
    const worker = process && this.#adopt(process, asking);
    if (worker && asking.length > 0) {
      const generation = new Generation(
        loaded,
        worker,
        this.#budget,
        (lineup) => this.#startWhole(lineup),
      );
      for (const member of loaded) {
        const before = this.#generations.get(member);
        this.#generations.set(member, generation);
        before?.remove(member);
      }
      this.#assign();
    } else worker?.retire();

    for (const member of lineup) {
      const request = this.#requests.get(member);
      this.#requests.delete(member);
      if (failures.has(member)) request?.reject(failures.get(member));
      else request?.resolve();
    }
  }

  /** Rejects with a `LoadError` unless all of `lineup` loads. */
  async #startWhole(lineup: Member[], asking: Member[] = []): Promise<Worker> {
    const { process, failures: [failure] } = await this.#launch(lineup, "extra");
    const worker = process && this.#adopt(process, asking);
    if (!failure) return worker!;
    worker?.retire();
    throw failure[1];
  }

  async #launch(lineup: Member[], purpose: Purpose): ReturnType<Launcher["launch"]> {
    const start = await this.#launcher.launch(lineup, purpose);
    for (const member of lineup) this.#failures.delete(member);
    for (const failure of start.failures) this.#failures.set(...failure);
    return start;
  }

  /** `asking` are those for whom the process was started. */
  #adopt(process: LoadedProcess, asking: Member[]): Worker {
    for (const member of asking) if (this.workersOf(member).length === 0) member.events.coldStart();
    const worker = new Worker(process, {
      onProgress: () => this.#assign(),
      onExit: (...exit) => this.#onExit(...exit),
    });
    this.#workers.add(worker);
    return worker;
  }

  #assign(): void {
    if (this.backlogged.size === 0) return;
    for (const member of [...this.backlogged]) {
      // One that has had its turn goes to the back, so that no backlog starves a neighbour.
      if (member.assign() && this.backlogged.delete(member)) this.backlogged.add(member);
    }
  }

  #onExit(worker: Worker, cause: Failure | undefined, running: Loadable[]): void {
    this.#workers.delete(worker);
    const members = worker.lineup as Member[];
    if (cause) {
      const struck = members.filter((member) => running.length === 0 || running.includes(member));
      for (const { events } of struck) events.died(cause);
      const { message, code } = cause;
      log.warn("A worker ended: {cause}", { ...logFieldsOf(members), cause: message, code });
    }
    this.#assign();
    for (const member of members.filter(({ settings }) => settings.idle === false)) {
      Deno.unrefTimer(+setTimeout(() => member.ensureWorker(), RESTART_DELAY));
    }
  }
}
