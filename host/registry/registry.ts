// Keeps one deployment for each file in the functions folder, as the files change.

import { getLogger } from "@logtape/logtape";
import { CallError } from "../api/call_error.ts";
import { messageOf } from "../api/errors.ts";
import type { Target } from "../api/message.ts";
import { sleep } from "../async/sleep.ts";
import { targetOf } from "../broker/topology/names.ts";
import { leadsTo } from "../broker/topology/routing.ts";
import type { Settings } from "../config/settings.ts";
import type { Host } from "../dispatch/version.ts";
import { WaitGraph } from "../dispatch/wait_graph.ts";
import type { Endpoint } from "../endpoint/endpoint.ts";
import { finishStarted } from "../endpoint/shutdown.ts";
import { runUpkeep } from "../endpoint/upkeep.ts";
import { Groups } from "../workers/group.ts";
import { conflictsAmong } from "./conflicts.ts";
import { Deployment } from "./deployment.ts";
import { groupConflictsAmong } from "./group_conflicts.ts";
import { LiveProject } from "./live_project.ts";
import { strayPermissions } from "./load_all.ts";
import { PollSchedule } from "./poll_schedule.ts";
import { type Project, projectFiles } from "./project.ts";
import { scan, watchedStampOf } from "./scan.ts";

const log = getLogger(["warren", "registry"]);

/**
 * The shortest time between polls of the files, in milliseconds. File watchers miss swapped
 * symlinks and mounted volumes, so they cannot replace polling.
 */
const POLL = 250;
/** A change is acted on once the files have been still for this long. */
const STILL = 40;
/** Functions that are deployed together wait until all have loaded, or no more have for this long. */
const SLOW_LOAD = 5000;

interface Snapshot {
  files: Map<string, string[]>;
  stamps: Map<string, string>;
}

export class Registry {
  readonly deployments: Map<string, Deployment> = new Map();
  /** Fires "change" when `serving` may have changed. */
  readonly changes: EventTarget = new EventTarget();
  /** Why no change is applied, such as a mistake in deno.json. It names the file and line. */
  problem?: string;
  readonly #host: Host;
  readonly #stopped = new AbortController();
  /** Those whose files have gone, until they have drained. */
  readonly #leaving = new Set<Deployment>();
  /** Those that were changed together, each with a promise that all of them have loaded. */
  readonly #together = new Map<Deployment, Promise<void>>();
  /** Until the first functions have been deployed. */
  #starting?: PromiseWithResolvers<void> = Promise.withResolvers();
  readonly #live: LiveProject;

  constructor(
    host: Omit<Host, "groups" | "resolve" | "waits" | "calleesOf" | "exchanges">,
    project: Project,
  ) {
    this.#host = {
      ...host,
      groups: new Groups(host.launcher),
      waits: new WaitGraph(),
      calleesOf: (publication) =>
        this.#endpoints.filter(({ version }) => leadsTo(publication, version.topology)),
      resolve: (target) => this.resolve(target),
      exchanges: () =>
        [...this.deployments.values()].flatMap(({ settings }) => settings?.bindings ?? [])
          .map(({ exchange }) => exchange),
    };
    this.#live = new LiveProject(project);
  }

  get #project(): Project {
    return this.#live.current;
  }

  get #endpoints(): Endpoint[] {
    // A loop, since every `ctx.call` reads this, and `flatMap` shows in its profile.
    const endpoints: Endpoint[] = [];
    for (const { serving } of this.deployments.values()) {
      if (serving) endpoints.push(serving.endpoint);
    }
    return endpoints;
  }

  /** The settings of each function's last good version. */
  get serving(): Settings[] {
    return [...this.deployments.values()].flatMap(({ serving }) =>
      serving?.definition.settings ?? []
    );
  }

  /** When a function last had a call, by `performance.now()`. */
  get lastBusy(): number {
    const pools = this.#endpoints.map(({ version }) => version.pool);
    if (pools.some(({ active }) => active > 0)) return performance.now();
    return Math.max(0, ...pools.map(({ lastBusy }) => lastBusy));
  }

  /** Resolves when each function serves or has said why not, except any that are slow to load. */
  async start(watch: boolean): Promise<void> {
    const files = scan(this.#project.folder);
    this.#warnOfStrays(files);
    const loads = [...files].map(([name, paths]) =>
      this.#deployment(name).load(this.#project, paths)
    );
    // Deploy the first functions together, so that of two that name one queue, neither consumes it.
    for (const slow of await allButSlow(loads)) slow.then(() => this.#deploy());
    await this.#deploy();
    this.#starting?.resolve();
    this.#starting = undefined;
    this.#follow(watch);
    runUpkeep(this.#host.broker, () => this.#endpoints);
  }

  /** Every `ctx.call` comes through here, so it awaits only what it must. */
  async resolve(target: Target): Promise<Target> {
    if (this.#starting) await this.#starting.promise;
    const deployment = typeof target === "string" ? this.deployments.get(target) : undefined;
    if (!deployment) return target;
    if (!deployment.isKnown) await deployment.settled();
    if (!deployment.serving && deployment.candidate) {
      await this.#together.get(deployment);
      await deployment.settled();
    }
    if (deployment.serving) return targetOf(deployment.serving.definition.settings);
    throw new CallError(
      "unavailable",
      `The function "${deployment.name}" has not loaded, so its queue is not known`,
    );
  }

  /** Stops consuming, and resolves when all that had started is settled and `gateway` has closed. */
  async stop(gateway: Promise<unknown>): Promise<void> {
    this.#stopped.abort();
    const deployments = [...this.deployments.values(), ...this.#leaving];
    const endpoints = deployments.flatMap(({ serving }) => serving?.endpoint ?? []);
    await finishStarted(endpoints, gateway);
    await Promise.all(deployments.map(async (deployment) => {
      await deployment.stop();
      await this.#deleteBroadcastQueues(deployment);
    }));
  }

  /** Gives the broker back whatever has not finished. */
  async abandon(): Promise<void> {
    const deployments = [...this.deployments.values(), ...this.#leaving];
    await Promise.all(deployments.map(async (deployment) => {
      await deployment.serving?.endpoint.abandon();
      await this.#deleteBroadcastQueues(deployment);
    }));
  }

  async #deleteBroadcastQueues({ serving }: Deployment): Promise<void> {
    const session = this.#host.broker.current;
    if (session) await serving?.endpoint.upkeep.deleteBroadcastQueues(session);
  }

  async #follow(watch: boolean): Promise<void> {
    const { signal } = this.#stopped;
    using schedule = new PollSchedule(this.#project.folder, POLL);
    while (true) {
      await sleep(POLL, signal);
      if (signal.aborted) return;
      try {
        if (watch && schedule.isDue(this.deployments.size)) {
          if (this.#hasChanged(this.#snapshot())) this.#apply(await this.#snapshotWhenStill());
          this.problem = undefined;
        }
      } catch (error) {
        const cause = messageOf(error).replaceAll(`${this.#project.root}/`, "");
        if (cause !== this.problem) {
          log.error("{cause}. No change is applied until this is mended", {
            event: "load_failed",
            cause,
          });
        }
        this.problem = cause;
      }
      const due = [...this.deployments.values()].filter(({ dueForRetry }) => dueForRetry);
      this.#deployWhenLoaded(new Map(due.map((deployment) => [deployment, deployment.load()])));
    }
  }

  #snapshot(): Snapshot {
    const paths = new Set(projectFiles(this.#project));
    for (const deployment of this.deployments.values()) {
      for (const path of deployment.watched) paths.add(path);
    }
    const stamps = new Map([...paths].map((path) => [path, watchedStampOf(path)]));
    return { files: scan(this.#project.folder), stamps };
  }

  async #snapshotWhenStill(): Promise<Snapshot> {
    const text = ({ files, stamps }: Snapshot): string => JSON.stringify([...files, ...stamps]);
    let snapshot = this.#snapshot();
    // The tries are bounded, since a file that never stops changing must not hold up the others.
    for (let tries = 0, before = ""; tries < 10 && text(snapshot) !== before; tries++) {
      before = text(snapshot);
      await sleep(STILL);
      snapshot = this.#snapshot();
    }
    return snapshot;
  }

  #hasChanged({ files, stamps }: Snapshot): boolean {
    return this.#live.hasChanged || files.size !== this.deployments.size ||
      [...files].some(([name, paths]) =>
        this.deployments.get(name)?.isStale(this.#project, paths, stamps) ?? true
      );
  }

  #apply({ files, stamps }: Snapshot): void {
    const before = this.#project;
    if (this.#stopped.signal.aborted || !this.#live.refresh()) return;
    if (this.#project !== before) this.#warnOfStrays(files);
    for (const [name, deployment] of this.deployments) {
      if (!files.has(name)) this.#remove(deployment);
    }
    const loads = new Map<Deployment, Promise<void>>();
    for (const [name, paths] of files) {
      const deployment = this.#deployment(name);
      if (!deployment.isStale(this.#project, paths, stamps)) continue;
      loads.set(deployment, deployment.load(this.#project, paths));
    }
    this.#deployWhenLoaded(loads);
    this.#deploy();
  }

  /** A function with a `group` waits for the other loads, so that one change swaps its group once. */
  #deployWhenLoaded(loads: Map<Deployment, Promise<void>>): void {
    if (loads.size === 0) return;
    const all: Promise<void> = allButSlow([...loads.values()]).then(() => {
      for (const [deployment, its] of this.#together) {
        if (its === all) this.#together.delete(deployment);
      }
      this.#deploy();
    });
    for (const [deployment, load] of loads) {
      this.#together.set(deployment, all);
      load.then(() => this.#deploy());
    }
  }

  /** Deploys each candidate, unless it is in conflict with another function. */
  async #deploy(): Promise<void> {
    if (this.#stopped.signal.aborted) return;
    const deployments = [...this.deployments.values()];
    const conflicts = conflictsAmong(deployments);
    const misfits = groupConflictsAmong(deployments, ({ groupClaim }) => groupClaim);
    await Promise.all(deployments.map((deployment) => {
      const { candidate } = deployment;
      if (!candidate || (candidate.settings.group && this.#together.has(deployment))) return;
      const conflict = conflicts.get(deployment) ?? misfits.get(deployment);
      if (conflict) return void deployment.complain(conflict);
      return deployment.deploy(candidate).then(() => this.#announceChange());
    }));
  }

  #deployment(name: string): Deployment {
    if (!this.deployments.has(name)) this.deployments.set(name, new Deployment(this.#host, name));
    return this.deployments.get(name)!;
  }

  async #remove(deployment: Deployment): Promise<void> {
    this.deployments.delete(deployment.name);
    this.#leaving.add(deployment);
    this.#announceChange();
    await deployment.stop();
    this.#leaving.delete(deployment);
    log.info("Its file has gone. Its queue and messages stay", {
      event: "removed",
      function: deployment.name,
    });
  }

  #announceChange(): void {
    this.changes.dispatchEvent(new Event("change"));
  }

  #warnOfStrays(files: Snapshot["files"]): void {
    for (const cause of strayPermissions(this.#project, [...files.keys()])) {
      log.warn("{cause}", { cause });
    }
  }
}

/** Waits until all of `loads` have ended, or none has for a while. Resolves with those left. */
async function allButSlow(loads: Promise<void>[]): Promise<Set<Promise<void>>> {
  const left = new Set(loads);
  for (const load of loads) load.then(() => left.delete(load));
  // The time limit starts at the first load, since waiting holds up no function before that.
  if (left.size > 0) await Promise.race(left);
  for (let before = -1; left.size > 0 && left.size !== before;) {
    before = left.size;
    const timer = new AbortController();
    await Promise.race([Promise.all(left), sleep(SLOW_LOAD, timer.signal)]);
    timer.abort();
  }
  return left;
}
