// Starts workers, a few at a time, and waits until each has loaded its function.

import pLimit from "p-limit";
import { messageOf } from "../api/errors.ts";
import { formatDuration, formatSize } from "../api/units.ts";
import { sleep } from "../async/sleep.ts";
import type { Link } from "../ipc/link.ts";
import type { Exports, Limits } from "../ipc/load.ts";
import { FRAME, sendRequest } from "../ipc/protocol.ts";
import type { Credentials } from "../log/credentials.ts";
import type { Reader } from "../message/bytes.ts";
import { type Failure, retryableFailure } from "../message/outcome.ts";
import { explainDenial } from "./denial.ts";
import { residentBytes } from "./memory.ts";
import { hiddenVariables, lateVariables } from "./permissions.ts";
import { WorkerProcess } from "./process.ts";
import type { Location, Program } from "./program.ts";
import { Reaper } from "./reaper.ts";
import { type Explain, readExports, readFailure } from "./validate.ts";
import { SAMPLE_INTERVAL } from "./worker_load.ts";

/** The cores that this process may use. Deno takes affinity and cgroup quotas into account. */
export const CORES: number = navigator.hardwareConcurrency;

/** How long a function's top-level code may take. */
const LOAD_TIMEOUT = 10_000;

/** A start that takes longer than this is waiting or stuck, so it gives its slot to the next. */
const MAX_SLOT_TIME = 1000;

/** How long a worker may take to export its spans before it is killed. */
const EXPORT_GRACE = 2000;
const STOPPED = retryableFailure("crashed", "The worker was stopped");

export class LoadError extends Error {
  override name = "LoadError";

  /** `trace` is the stack in the function's own code, if there is one. */
  constructor(message: string, readonly trace?: string) {
    super(message);
  }
}

function asLoadError(error: unknown): never {
  if (error instanceof LoadError) throw error;
  throw new LoadError(`A worker could not be started: ${messageOf(error)}`);
}

type OnFrame = (kind: number, id: number, payload: Reader) => void;

/** A running process with a function loaded in it. */
export interface LoadedProcess extends Exports {
  pid: number;
  link: Link;
  credentials: Credentials;
  /** If `onFrame` throws, the process is killed. */
  listen(onFrame: OnFrame, afterBurst: () => void): void;
  checkMemory(): void;
  explain: Explain;
  kill(cause: Failure): void;
  /** As `kill`, but a worker with spans to export gets a moment for that. */
  stop(): void;
  /** Resolves with the cause when the process has ended and all that it sent has been read. */
  exited: Promise<Failure>;
}

type LaunchLimits = Limits & { memory: number; describe?: boolean };

export class Launcher {
  readonly #reaper = new Reaper();
  readonly #startSlots = pLimit(CORES + 1);
  readonly #running = new Set<WorkerProcess>();
  #closed = false;

  /** Rejects with a `LoadError`. */
  launch(program: Program, limits: LaunchLimits): Promise<LoadedProcess> {
    return new Promise((resolve) =>
      this.#startSlots(async () => {
        const done = new AbortController();
        resolve(
          this.#launchCurrent(program, limits).catch(asLoadError).finally(() => done.abort()),
        );
        await sleep(MAX_SLOT_TIME, done.signal);
      })
    );
  }

  /** Kills every worker. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const process of this.#running) process.kill();
    await Promise.all([...this.#running].map(({ exit }) => exit));
    await this.#reaper.close();
  }

  /** If the files change while Deno reads them, it may have loaded a mix of two versions. */
  async #launchCurrent(program: Program, limits: LaunchLimits): Promise<LoadedProcess> {
    const before = await program.locate();
    const [attempt] = await Promise.allSettled([
      this.#launchOnce(program, before, limits).catch((error) => {
        if (!before.fallback) throw error;
        return this.#launchOnce(program, { ...before, flags: before.fallback }, limits);
      }),
    ]);
    // If `locate` fails here, this worker is killed, and the retry below throws the same error.
    const after = await program.locate().catch(() => undefined);
    if (JSON.stringify(before) === JSON.stringify(after)) {
      if (attempt.status === "fulfilled") return attempt.value;
      throw attempt.reason;
    }
    if (attempt.status === "fulfilled") attempt.value.kill(retryableFailure("crashed", "Outdated"));
    return await this.#launchCurrent(program, limits);
  }

  async #launchOnce(
    program: Program,
    { flags, overlay }: Location,
    { body, timeout, maxBody, memory, describe }: LaunchLimits,
  ): Promise<LoadedProcess> {
    if (this.#closed) throw new LoadError("The host is stopping");
    const process = new WorkerProcess(program, flags, memory, this.#reaper);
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
    const limit = setTimeout(() => kill(retryableFailure("timeout", slow)), LOAD_TIMEOUT);

    const { name, url, spawns } = program;
    const { pid, credentials } = process;
    const explain: Explain = (text) => explainDenial(text, program);
    const exports = Promise.withResolvers<Exports>();
    let afterBurst = (): void => {};
    let onFrame: OnFrame = (kind, _, payload) => {
      if (kind === FRAME.result) exports.resolve(readExports(payload));
      else if (kind === FRAME.failure) kill(readFailure(payload, explain));
    };
    const link = await process.link;
    const [hidden, late] = [hiddenVariables(program.sandbox), lateVariables(program.sandbox)];
    const withheld = Object.keys(program.sandbox.withheld);
    const params = {
      name,
      url,
      body,
      timeout,
      maxBody,
      hidden,
      late,
      withheld,
      spawns,
      overlay,
      describe,
    };
    if (link) sendRequest(link, 0, "load", params);

    const exited = (async (): Promise<Failure> => {
      await link?.receive(memory, (...frame) => onFrame(...frame), () => afterBurst()).catch((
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
    exited.then(({ message, stack }) => exports.reject(new LoadError(message, stack)));

    try {
      const listen: LoadedProcess["listen"] = (...handlers) => [onFrame, afterBurst] = handlers;
      const stop = (): void => {
        if (!program.sandbox.denoVariables.OTEL_DENO) return kill(STOPPED);
        link!.send(FRAME.exit, 0);
        const overdue = setTimeout(kill, EXPORT_GRACE, STOPPED);
        exited.then(() => clearTimeout(overdue));
      };
      const controls = { listen, stop, checkMemory, explain, kill, exited };
      return { ...await exports.promise, pid, link: link!, credentials, ...controls };
    } finally {
      clearInterval(watch);
      clearTimeout(limit);
    }
  }
}
