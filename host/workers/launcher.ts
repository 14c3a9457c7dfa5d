// Starts workers, a few at a time, and sees each through to the point where its function is loaded.

import pLimit from "p-limit";
import { messageOf } from "../api/errors.ts";
import { formatDuration, formatSize } from "../api/units.ts";
import { sleep } from "../async/sleep.ts";
import type { Link } from "../ipc/link.ts";
import type { Exports, Limits } from "../ipc/load.ts";
import { FRAME, sendRequest } from "../ipc/protocol.ts";
import type { Credentials } from "../log/credentials.ts";
import type { Reader } from "../message/bytes.ts";
import { type Failure, passingFailure } from "../message/outcome.ts";
import { explainDenial } from "./denial.ts";
import { residentBytes } from "./memory.ts";
import { hiddenVariables, lateVariables } from "./permissions.ts";
import { WorkerProcess } from "./process.ts";
import type { Location, Program } from "./program.ts";
import { Reaper } from "./reaper.ts";
import { type Explain, readExports, readFailure } from "./validate.ts";
import { BEAT } from "./worker_load.ts";

/** The cores that this process may use. Deno takes affinity and cgroup quotas into account. */
export const CORES: number = navigator.hardwareConcurrency;

/** How long a function's top-level code may take. */
const LOAD_TIMEOUT = 10_000;

/** A start that takes longer is waiting or stuck, and no longer holds up the next. */
const TURN = 1000;

const FAREWELL = 2000;
const DISMISSED = passingFailure("crashed", "The worker was stopped");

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
export interface Loaded extends Exports {
  pid: number;
  link: Link;
  credentials: Credentials;
  /** If `onFrame` throws, the process is killed. */
  listen(onFrame: OnFrame, afterBurst: () => void): void;
  checkMemory(): void;
  explain: Explain;
  kill(cause: Failure): void;
  /** As `kill`, but a worker with spans to export gets a moment for that. */
  dismiss(): void;
  /** Resolves with the cause when the process has ended and all that it sent has been read. */
  death: Promise<Failure>;
}

type LaunchLimits = Limits & { memory: number; describe?: boolean };

export class Launcher {
  readonly #reaper = new Reaper();
  readonly #turns = pLimit(CORES + 1);
  readonly #running = new Set<WorkerProcess>();
  #closed = false;

  /** Rejects with a `LoadError`. */
  launch(program: Program, limits: LaunchLimits): Promise<Loaded> {
    return new Promise((resolve) =>
      this.#turns(async () => {
        const done = new AbortController();
        resolve(
          this.#launchCurrent(program, limits).catch(asLoadError).finally(() => done.abort()),
        );
        await sleep(TURN, done.signal);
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
  async #launchCurrent(program: Program, limits: LaunchLimits): Promise<Loaded> {
    const before = await program.locate();
    const [attempt] = await Promise.allSettled([
      this.#launchOnce(program, before, limits).catch((error) => {
        if (!before.fallback) throw error;
        return this.#launchOnce(program, { ...before, flags: before.fallback }, limits);
      }),
    ]);
    // If this fails, so does the next try, once this one's worker has been killed.
    const after = await program.locate().catch(() => undefined);
    if (JSON.stringify(before) === JSON.stringify(after)) {
      if (attempt.status === "fulfilled") return attempt.value;
      throw attempt.reason;
    }
    if (attempt.status === "fulfilled") attempt.value.kill(passingFailure("crashed", "Outdated"));
    return await this.#launchCurrent(program, limits);
  }

  async #launchOnce(
    program: Program,
    { flags, overlay }: Location,
    { body, timeout, maxBody, memory, describe }: LaunchLimits,
  ): Promise<Loaded> {
    if (this.#closed) throw new LoadError("The host is stopping");
    const process = new WorkerProcess(program, flags, memory, this.#reaper);
    this.#running.add(process);
    process.exit.then(() => this.#running.delete(process));

    let killedFor: Failure | undefined;
    const kill = (cause: Failure): void => {
      killedFor ??= cause;
      process.kill();
    };
    const outOfMemory = passingFailure(
      "out_of_memory",
      `The function used more than its memory of ${formatSize(memory)}`,
    );
    const checkMemory = async (): Promise<void> => {
      if (await residentBytes(process.pid) > memory) kill(outOfMemory);
    };
    const watch = setInterval(checkMemory, BEAT);
    const slow = `Its top-level code did not finish within ${formatDuration(LOAD_TIMEOUT)}`;
    const limit = setTimeout(() => kill(passingFailure("timeout", slow)), LOAD_TIMEOUT);

    const { name, url, spawns } = program;
    const { pid, credentials } = process;
    const explain: Explain = (text) => explainDenial(text, program);
    const report = Promise.withResolvers<Exports>();
    let afterBurst = (): void => {};
    let onFrame: OnFrame = (kind, _, payload) => {
      if (kind === FRAME.result) report.resolve(readExports(payload));
      else if (kind === FRAME.failure) kill(readFailure(payload, explain));
    };
    const link = await process.link;
    const [hidden, late] = [hiddenVariables(program.sandbox), lateVariables(program.sandbox)];
    const withheld = Object.keys(program.sandbox.withheld);
    const order = {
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
    if (link) sendRequest(link, 0, "load", order);

    const death = (async (): Promise<Failure> => {
      await link?.receive(memory, (...frame) => onFrame(...frame), () => afterBurst()).catch((
        error,
      ) => kill(passingFailure("crashed", `The worker broke the protocol: ${messageOf(error)}`)));
      // A worker that has closed its socket is of no use, but one that is exiting has a code to tell.
      const lingering = setTimeout(() => process.kill(), 200);
      const exit = await process.exit;
      clearTimeout(lingering);
      process.release();
      if (killedFor || exit.outOfMemory) return killedFor ?? outOfMemory;
      const stack = explain(exit.complaint) || undefined;
      // If it never connected, Deno itself has refused to start, and its first line says why.
      const why = !link && stack ? `: ${stack.split("\n")[0].replace(/^error: /, "")}` : "";
      return { ...passingFailure("crashed", `The function's worker ${exit.how}${why}`), stack };
    })();
    death.then(({ message, stack }) => report.reject(new LoadError(message, stack)));

    try {
      const listen: Loaded["listen"] = (...handlers) => [onFrame, afterBurst] = handlers;
      const dismiss = (): void => {
        if (!program.sandbox.denoVariables.OTEL_DENO) return kill(DISMISSED);
        link!.send(FRAME.exit, 0);
        const overdue = setTimeout(kill, FAREWELL, DISMISSED);
        death.then(() => clearTimeout(overdue));
      };
      const controls = { listen, dismiss, checkMemory, explain, kill, death };
      return { ...await report.promise, pid, link: link!, credentials, ...controls };
    } finally {
      clearInterval(watch);
      clearTimeout(limit);
    }
  }
}
