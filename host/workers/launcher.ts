// Starts workers, a few at a time, and waits until each has loaded its functions.

import { getLogger } from "@logtape/logtape";
import pLimit from "p-limit";
import { messageOf } from "../api/errors.ts";
import { formatDuration, formatSize } from "../api/units.ts";
import { sleep } from "../async/sleep.ts";
import type { Link } from "../ipc/link.ts";
import type { Exports, Load } from "../ipc/load.ts";
import { FRAME, sendRequest } from "../ipc/protocol.ts";
import type { Credentials } from "../log/credentials.ts";
import type { Reader } from "../message/bytes.ts";
import { type Failure, retryableFailure } from "../message/outcome.ts";
import { Debuggee } from "./debuggee.ts";
import { explainDenial } from "./denial.ts";
import type { Inspector } from "./inspector.ts";
import { type LineupLocation, locationFor, logFieldsOf } from "./lineup.ts";
import { LoadError } from "./load_error.ts";
import { residentBytes } from "./memory.ts";
import { hiddenVariables, lateVariables } from "./permissions.ts";
import { WorkerProcess } from "./process.ts";
import type { Loadable, Location } from "./program.ts";
import { Reaper } from "./reaper.ts";
import { runtime } from "./runtime_copy.ts";
import { readExports, readFailure } from "./validate.ts";
import { SAMPLE_INTERVAL } from "./worker_load.ts";

/** The cores that this process may use. Deno takes affinity and cgroup quotas into account. */
export const CORES: number = navigator.hardwareConcurrency;

/** How long a function's top-level code may take. */
const LOAD_TIMEOUT = 10_000;

/** A start that takes longer than this is waiting or stuck, so it gives its slot to the next. */
const MAX_SLOT_TIME = 1000;

/** How long a worker's `onStop` hooks may take, all together. */
const STOP_TIMEOUT = 5000;

/** How long a worker may take to export its spans before it is killed. */
const EXPORT_GRACE = 2000;
const STOPPED = retryableFailure("crashed", "The worker was stopped");

const log = getLogger(["warren", "workers"]);

type OnFrame = (kind: number, id: number, payload: Reader) => void;

/**
 * Why a worker starts. To `describe` a function is to read its exports, with its JSON Schemas. The
 * `first` worker of a generation is the one that a debugger gets. Any other is an `extra` one.
 */
export type Purpose = "describe" | "first" | "extra";

/** A running process with functions loaded in it. */
export interface LoadedProcess {
  /** All that it was told to load, each at its place in the `Load`. */
  lineup: readonly Loadable[];
  /** What each of those that have loaded exports. */
  exports: ReadonlyMap<Loadable, Exports>;
  pid: number;
  link: Link;
  credentials: Credentials;
  /** Set if a debugger can attach to it. */
  debuggee?: Debuggee;
  /** If `onFrame` throws, the process is killed. */
  listen(onFrame: OnFrame, afterBurst: () => void): void;
  checkMemory(): void;
  kill(cause: Failure): void;
  /** As `kill`, but the worker first runs its `onStop` hooks and exports its spans. */
  stop(): void;
  /** Resolves with the cause when the process has ended and all that it sent has been read. */
  exited: Promise<Failure>;
}

/** Without `process`, no function has loaded. */
export interface Start {
  process?: LoadedProcess;
  failures: Map<Loadable, LoadError>;
}

export class Launcher {
  readonly #reaper = new Reaper();
  readonly #startSlots = pLimit(CORES + 1);
  readonly #running = new Set<WorkerProcess>();
  #closed = false;

  constructor(readonly inspector?: Inspector) {}

  /** Starts a worker with as much of `lineup` as loads, and says why the rest did not. Never rejects. */
  async launch(lineup: readonly Loadable[], purpose: Purpose): Promise<Start> {
    const failures: Start["failures"] = new Map();
    // A function that ends the worker as it loads is left out of the next try.
    for (let rest = lineup; rest.length > 0; rest = rest.filter((one) => !failures.has(one))) {
      const start = await this.#inSlot(() => this.#launchCurrent(rest, purpose))
        .catch((error): Start => ({
          failures: new Map(rest.map((one) => [one, asLoadError(error)])),
        }));
      for (const failure of start.failures) failures.set(...failure);
      if (start.process) return { process: start.process, failures };
    }
    return { failures };
  }

  /** Kills every worker. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const process of this.#running) process.kill();
    await Promise.all([...this.#running].map(({ exit }) => exit));
    await this.#reaper.close();
  }

  #inSlot(start: () => Promise<Start>): Promise<Start> {
    return new Promise((resolve) =>
      this.#startSlots(async () => {
        const done = new AbortController();
        resolve(start().finally(() => done.abort()));
        await sleep(MAX_SLOT_TIME, done.signal);
      })
    );
  }

  /** If the files change while Deno reads them, it may have loaded a mix of two versions. */
  async #launchCurrent(lineup: readonly Loadable[], purpose: Purpose): Promise<Start> {
    const failures: Start["failures"] = new Map();
    const locate = (): Promise<(Location | void)[]> =>
      Promise.all(
        lineup.map((one) =>
          one.program.locate().catch((error) => void failures.set(one, asLoadError(error)))
        ),
      );
    const locations = await locate();
    if (failures.size > 0) return { failures };
    const before = locationFor(locations as Location[]);
    let start = await this.#launchOnce(lineup, before, purpose);
    if (!start.process && before.fallback) {
      start = await this.#launchOnce(lineup, { ...before, flags: before.fallback }, purpose);
    }
    // If `locate` fails here, this worker is killed, and the retry below reports the error.
    if (JSON.stringify(locations) === JSON.stringify(await locate())) return start;
    start.process?.kill(retryableFailure("crashed", "Outdated"));
    return await this.#launchCurrent(lineup, purpose);
  }

  async #launchOnce(
    lineup: readonly Loadable[],
    { flags, overlay }: LineupLocation,
    purpose: Purpose,
  ): Promise<Start> {
    const code = await runtime();
    if (this.#closed) throw new LoadError("The host is stopping");
    const [{ program, settings: { memory } }] = lineup;
    const inspected = lineup.find(({ program }) => program.name === this.inspector?.name);
    const debuggee = inspected && purpose === "first" ? new Debuggee() : undefined;
    // Through the debugger, a function could run code with the inspected function's grants.
    const closed = this.inspector?.addresses ?? [];
    const options = { runtime: code, flags, closed, debuggee };
    const process = new WorkerProcess(lineup, this.#reaper, options);
    this.#running.add(process);
    process.exit.then(() => this.#running.delete(process));

    let killedFor: Failure | undefined;
    const kill = (cause: Failure): void => {
      killedFor ??= cause;
      process.kill();
    };
    const outOfMemory = retryableFailure(
      "out_of_memory",
      `The function used more than its memory of ${formatSize(memory)}`,
    );
    const checkMemory = async (): Promise<void> => {
      if (await residentBytes(process.pid) > memory) kill(outOfMemory);
    };
    const watch = setInterval(checkMemory, SAMPLE_INTERVAL);
    const slow = `Its top-level code did not finish within ${formatDuration(LOAD_TIMEOUT)}`;
    const startLimit = (): ReturnType<typeof setTimeout> =>
      setTimeout(() => kill(retryableFailure("timeout", slow)), LOAD_TIMEOUT);
    let limit = startLimit();

    const exports = new Map<Loadable, Exports>();
    const failures: Start["failures"] = new Map();
    const loading = (): Loadable | undefined => lineup[exports.size + failures.size];
    const explain = (text: string): string => explainDenial(text, loading()?.program ?? program);
    const answered = Promise.withResolvers<undefined>();
    let afterBurst = (): void => {};
    let onFrame: OnFrame = (kind, _, payload) => {
      const one = loading();
      if (!one || (kind !== FRAME.result && kind !== FRAME.failure)) return;
      if (kind === FRAME.result) exports.set(one, readExports(payload));
      else failures.set(one, loadErrorOf(readFailure(payload, explain), false));
      clearTimeout(limit);
      if (loading()) limit = startLimit();
      else answered.resolve(undefined);
    };
    const link = await process.link;
    const modes = { describe: purpose === "describe", inspected: !!debuggee };
    if (link) sendRequest(link, 0, "load", { ...loadOf(lineup), overlay, ...modes });

    const exited = (async (): Promise<Failure> => {
      await link?.receive(
        memory,
        (kind, id, payload) => onFrame(kind, id, payload),
        () => afterBurst(),
      ).catch((
        error,
      ) => kill(retryableFailure("crashed", `The worker broke the protocol: ${messageOf(error)}`)));
      // The socket has closed. Wait briefly before killing, so that an exiting worker keeps its code.
      const killTimer = setTimeout(() => process.kill(), 200);
      const exit = await process.exit;
      clearTimeout(killTimer);
      process.release();
      if (killedFor || exit.outOfMemory) return killedFor ?? outOfMemory;
      const stack = explain(exit.stderr) || undefined;
      // If it never connected, Deno itself has refused to start, and its first line says why.
      const why = !link && stack ? `: ${stack.split("\n")[0].replace(/^error: /, "")}` : "";
      return { ...retryableFailure("crashed", `The function's worker ${exit.how}${why}`), stack };
    })();

    // A quick load can pass its memory between two samples, and must not replace a good version.
    const loaded = answered.promise.then(checkMemory).then(() => killedFor && exited);
    const death = await Promise.race([loaded, exited]);
    clearInterval(watch);
    clearTimeout(limit);
    if (death) {
      const blamed = link ? [loading() ?? lineup.at(-1)!] : lineup;
      for (const one of blamed) failures.set(one, loadErrorOf(death, !!link));
      return { failures };
    }
    if (exports.size === 0) {
      kill(STOPPED);
      // What it has printed may say why, and is logged first.
      await exited;
      return { failures };
    }

    const listen: LoadedProcess["listen"] = (...handlers) => [onFrame, afterBurst] = handlers;
    const stop = (): void => {
      const hooked = [...exports.values()].some(({ hooks }) => hooks.onStop);
      const traced = program.sandbox.denoVariables.OTEL_DENO;
      if (!hooked && !traced) return kill(STOPPED);
      link!.send(FRAME.exit, 0);
      const allowed = hooked ? STOP_TIMEOUT : EXPORT_GRACE;
      const overdue = setInterval(() => {
        if (debuggee && debuggee.runningFor < allowed) return;
        const late = `onStop did not finish within ${formatDuration(STOP_TIMEOUT)}`;
        if (hooked) log.error(late, { ...logFieldsOf(lineup), event: "hook_failed" });
        kill(STOPPED);
      }, allowed);
      exited.then(() => clearInterval(overdue));
    };
    if (debuggee && exports.has(inspected!)) this.inspector!.offer(debuggee, exited);
    const { pid, credentials } = process;
    const controls = { listen, stop, checkMemory, kill, exited, debuggee };
    return { process: { lineup, exports, pid, link: link!, credentials, ...controls }, failures };
  }
}

function loadOf(lineup: readonly Loadable[]): Load {
  const { sandbox } = lineup[0].program;
  return {
    functions: lineup.map((
      { program: { name, url, shared }, settings: { body, timeout, maxBody } },
    ) => ({ name, url, shared, body, timeout, maxBody })),
    memory: lineup[0].settings.memory,
    hidden: hiddenVariables(sandbox),
    late: lateVariables(sandbox),
    withheld: Object.keys(sandbox.withheld),
    spawns: lineup.some(({ program }) => program.spawns),
  };
}

function loadErrorOf({ message, stack }: Failure, fatal: boolean): LoadError {
  return new LoadError(message, stack, fatal);
}

function asLoadError(error: unknown): LoadError {
  if (error instanceof LoadError) return error;
  return new LoadError(`A worker could not be started: ${messageOf(error)}`);
}
