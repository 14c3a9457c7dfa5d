// The host's side of one worker: the calls in it, and the limits that it is held to.

import { CallError } from "../api/call_error.ts";
import { messageOf } from "../api/errors.ts";
import { onAbort } from "../async/abort.ts";
import { InFlightMap } from "../async/in_flight_map.ts";
import type { Link } from "../ipc/link.ts";
import {
  HOST_METHODS,
  type HostMethod,
  type ParamsOf,
  type ResultOf,
  type TaskMethod,
  timeoutOf,
} from "../ipc/methods.ts";
import { FRAME, readMethod, sendFailure, sendResult, sendTask } from "../ipc/protocol.ts";
import type { Task } from "../ipc/task.ts";
import type { Reader } from "../message/bytes.ts";
import {
  type Failure,
  type Outcome,
  retryableFailure,
  timeoutFailure,
} from "../message/outcome.ts";
import { explainDenial } from "./denial.ts";
import type { LoadedProcess } from "./launcher.ts";
import { ProcessorTime } from "./processor_time.ts";
import type { Loadable } from "./program.ts";
import {
  type Explain,
  readFailure,
  readHostParams,
  readReturned,
  type Returned,
} from "./validate.ts";
import { GRACE, Watchdog } from "./watchdog.ts";
import { SAMPLE_INTERVAL, WorkerLoad } from "./worker_load.ts";

export interface Job<Name extends TaskMethod = TaskMethod> extends Task {
  method: Name;
  /** Aborts when the message has gone back to the broker. */
  signal: AbortSignal;
  trace?: { cause: string };
  /** A call on this host is waiting for it. */
  nested?: boolean;
  /** Does what the worker asks on this job's behalf. */
  serve<Asked extends HostMethod>(method: Asked, params: ParamsOf<Asked>): Promise<ResultOf<Asked>>;
  /** False once the job has done something that must not happen twice. Default: true. */
  canRerun?(): boolean;
  /** Resolves if the job's result begins to stream. It may then never end. */
  whenStreaming?(): Promise<void>;
}

/** As an `Outcome`, but with the result of the job's own method. */
export type JobOutcome<Name extends TaskMethod = TaskMethod> =
  | Returned<Name>
  | Exclude<Outcome, { kind: "returned" }>;

/**
 * A `suspect` is a call that shared a worker which died or had a stray error. It may or may not have
 * been the cause, so isolation.ts runs it again. Its code may be running until `stopped`.
 */
export type WorkerOutcome = JobOutcome | { kind: "suspect"; stopped?: Promise<void> };

/** One of the functions that a worker has loaded. */
interface Loaded {
  member: Loadable;
  place: number;
  explain: Explain;
}

interface Call {
  of: Loaded;
  job: Job;
  /** The function's, until the worker extends it. */
  timeout: number;
  /** Whether other calls or functions were in the worker when this one was sent. */
  sharedAtStart: boolean;
  settle(result: WorkerOutcome): void;
  /** Stops following the job's signal. */
  unsubscribe(): void;
}

export interface Owner {
  /** The worker may have room for more. */
  onProgress(): void;
  /**
   * `cause` is undefined if the host stopped the worker because it was not needed. `running` are
   * the functions whose calls were still in it.
   */
  onExit(worker: Worker, cause: Failure | undefined, running: Loadable[]): void;
}

/** A worker that is idle gets a ping only once in this many samples. */
const IDLE_PING_EVERY = 10;

/** How many of its callers' credentials the host keeps for each worker, to mask its output. */
const MAX_CREDENTIALS = 1024;
const MAX_CREDENTIAL_CHARACTERS = 2 ** 20;

function bodyBytesOf({ message, items }: Task): number {
  return items ? items.reduce((sum, item) => sum + bodyBytesOf(item), 0) : message.body.length;
}

function canRerun({ job }: Call): boolean {
  return job.canRerun?.() ?? true;
}

export class Worker {
  readonly load: WorkerLoad = new WorkerLoad();
  readonly ended: Promise<void>;
  /** The functions that it has loaded. */
  readonly lineup: readonly Loadable[];
  readonly #loaded = new Map<Loadable, Loaded>();
  readonly #process: LoadedProcess;
  readonly #link: Link;
  readonly #processorTime: ProcessorTime;
  readonly #watchdog = new Watchdog();
  readonly #owner: Owner;
  readonly #calls = new InFlightMap<number, Call>();
  /** Calls that have failed, and whose code has not stopped. */
  readonly #abandoned = new Map<number, { call: Call; since: number; stopped(): void }>();
  #state: "serving" | "retiring" | "stopping" | "ended" = "serving";
  #sentCount = 0;
  #notStarted = 0;
  #bodyBytes = 0;
  /** How many of its requests to the host have no response yet. */
  #asking = 0;
  #samples = 0;

  constructor(loaded: LoadedProcess, owner: Owner) {
    this.#process = loaded;
    this.#link = loaded.link;
    this.#processorTime = new ProcessorTime(loaded.pid);
    this.#owner = owner;
    this.lineup = [...loaded.exports.keys()];
    for (const member of this.lineup) {
      const explain: Explain = (text) => explainDenial(text, member.program);
      this.#loaded.set(member, { member, place: loaded.lineup.indexOf(member), explain });
    }
    loaded.listen((kind, id, payload) => this.#onFrame(kind, id, payload), () => this.#onBurst());
    const timer = setInterval(() => this.#sample(), SAMPLE_INTERVAL);
    this.ended = loaded.exited.then((cause) => {
      clearInterval(timer);
      this.#onExit(cause);
    });
  }

  get serving(): boolean {
    return this.#state === "serving";
  }

  get inspected(): boolean {
    return this.#process.debuggee !== undefined;
  }

  /** How many calls are in it. */
  get size(): number {
    return this.#calls.size;
  }

  /** How many of those it has not said that it has started. */
  get notStarted(): number {
    return this.#notStarted;
  }

  /** Whether `job` would start soon here, without crowding the worker's memory. */
  hasRoomFor(job: Job): boolean {
    if (!this.serving || !this.#link.open) return false;
    if (this.load.silentSamples > (this.size === 0 ? 0 : 2)) return false;
    if (this.size === 0) return true;
    if (this.#notStarted >= this.load.window) return false;
    const bytes = this.#bodyBytes + bodyBytesOf(job);
    const { memory } = this.lineup[0].settings;
    if (!job.nested || !this.#isShared) return bytes <= memory / 8;
    // The calls that fill the worker may be the very ones that wait for this one.
    return bytes <= memory / 6 || this.#asking >= this.size;
  }

  run(member: Loadable, job: Job, settle: (result: WorkerOutcome) => void): void {
    if (this.size === 0) this.#watchdog.onProgress();
    const id = this.#sentCount++ >>> 0;
    const of = this.#loaded.get(member)!;
    const { timeout: usual, http } = member.settings;
    const timeout = timeoutOf(job.method, job, usual);
    const unsubscribe = onAbort(job.signal, () => this.#link.send(FRAME.abort, id));
    const sharedAtStart = this.size > 0 || this.#isShared;
    this.#calls.set(id, { of, job, timeout, settle, unsubscribe, sharedAtStart });
    if (http) {
      this.#process.credentials.add(job).keepNewest(MAX_CREDENTIALS, MAX_CREDENTIAL_CHARACTERS);
    }
    this.#notStarted++;
    this.#bodyBytes += bodyBytesOf(job);
    sendTask(this.#link, id, of.place, job);
  }

  /** Takes no more calls, and ends when those in it have. */
  retire(): void {
    if (this.serving) this.#state = "retiring";
    const inGrace = [...this.#abandoned.values()].some(({ since }) => !this.#isOverdue(since));
    if (this.#state !== "retiring" || inGrace) return;
    const [runaway] = this.#abandoned.values();
    const overrun = runaway ? performance.now() - runaway.since : 0;
    // A runaway call keeps its slot and delays its retry until the worker ends. A stream may never
    // end, so it is waited for only as long as another call of its function could take.
    for (const call of this.#calls.values()) {
      if (canRerun(call) || overrun <= call.of.member.settings.timeout) return;
    }
    this.#state = "stopping";
    if (runaway) this.#process.kill(timeoutFailure(runaway.call.timeout));
    else this.#process.stop();
  }

  /** Whether the code of several functions has run in it. */
  get #isShared(): boolean {
    return this.#process.lineup.length > 1;
  }

  #isOverdue(abandonedAt: number): boolean {
    const runningFor = this.#process.debuggee?.runningFor ?? Infinity;
    return Math.min(performance.now() - abandonedAt, runningFor) > GRACE;
  }

  #onFrame(kind: number, id: number, payload: Reader): void {
    switch (kind) {
      case FRAME.result: {
        const { job, of: { member, explain } } = this.#callOf(id);
        return this.#resolve(id, readReturned(payload, job, member.settings.maxBody, explain));
      }
      case FRAME.started:
        if (id === 0 || id > this.#notStarted) {
          throw new Error("it started calls that it never got");
        }
        this.#notStarted -= id;
        this.#watchdog.onProgress();
        return this.load.onStarted(id, payload.u32(), payload.u32());
      case FRAME.pong:
        return this.load.onPong(id);
      case FRAME.failure: {
        const failure = readFailure(payload, this.#callOf(id).of.explain);
        return this.#resolve(id, { kind: "failed", failure });
      }
      case FRAME.abandoned: {
        const { promise, resolve } = Promise.withResolvers<void>();
        const call = this.#callOf(id);
        const failure = readFailure(payload, call.of.explain);
        // Deno blames an error of a shared connection on the call that opened it, whoever caused it.
        const shared = call.sharedAtStart || id !== (this.#sentCount - 1) >>> 0;
        const outcome = shared && failure.code === "crashed" && canRerun(call)
          ? { kind: "suspect" } as const
          : { kind: "failed", failure } as const;
        this.#resolve(id, { ...outcome, stopped: promise });
        return void this.#abandoned.set(id, { call, since: performance.now(), stopped: resolve });
      }
      case FRAME.stopped:
        this.#abandoned.get(id)?.stopped();
        return void this.#abandoned.delete(id);
      case FRAME.extend:
        this.#callOf(id).timeout = payload.u32();
        return this.#watchdog.onProgress();
      case FRAME.retire:
        return this.retire();
      case FRAME.request:
        return this.#serve(id, readMethod(payload, HOST_METHODS), payload);
      default:
        throw new Error(`it sent a frame of the unknown kind ${kind}`);
    }
  }

  #onBurst(): void {
    this.load.onFrames();
    if (!this.serving) this.retire();
    this.#owner.onProgress();
  }

  #callOf(id: number): Call {
    const call = this.#calls.get(id);
    if (!call) throw new Error("it spoke for a call that it does not hold");
    return call;
  }

  #resolve(id: number, result: WorkerOutcome): void {
    const { job, settle, unsubscribe } = this.#callOf(id);
    unsubscribe();
    this.#calls.delete(id);
    this.#bodyBytes -= bodyBytesOf(job);
    this.#watchdog.onProgress();
    settle(result);
  }

  #serve<Name extends HostMethod>(id: number, method: Name, payload: Reader): void {
    const { job, of: { member } } = this.#callOf(payload.u32());
    const params = readHostParams(method, payload, member.settings.maxBody);
    this.#asking++;
    job.serve(method, params).then(
      (result) => {
        this.#asking--;
        sendResult(this.#link, id, method, result);
      },
      (error) => {
        this.#asking--;
        const code = error instanceof CallError ? error.code : "failed";
        sendFailure(this.#link, id, { ...retryableFailure("failed", messageOf(error)), code });
      },
    );
  }

  #sample(): void {
    if (this.#process.debuggee?.paused) return this.#watchdog.skip();
    // Its `onStop` has a limit of its own, and may hold the thread until then.
    if (this.#state === "stopping") return void this.#process.checkMemory();
    const idle = this.size === 0 && this.load.utilization < 0.05 && this.load.silentSamples === 0;
    if (!idle || this.#samples++ % IDLE_PING_EVERY === 0) {
      if (this.load.sample(this.#processorTime.share())) this.#link.send(FRAME.ping, 0);
      this.#process.checkMemory();
    }
    const runaway = [...this.#abandoned.values()].some(({ since }) => this.#isOverdue(since));
    if (runaway || !this.serving) this.retire();

    const calls = Array.from(
      this.#calls.values(),
      (call) => ({ of: call.of, timeout: call.timeout, canRerun: canRerun(call) }),
    );
    const cause = this.#watchdog.check(calls, this.load.silentSamples);
    if (cause) this.#process.kill(cause);
  }

  #onExit(cause: Failure): void {
    // An earlier call may have left a timer or a leak behind, so only a fresh worker's first call
    // is sure to be the cause. Any lone call is blamed for a timeout: a rerun would take as long.
    // Neither holds beside another function, whose code may be at fault.
    const alone = this.size === 1 && !this.#isShared &&
      (this.#sentCount === 1 || (cause.code === "timeout" && this.serving));
    const running = [...this.#calls.values()].map(({ of }) => of.member);
    const expected = this.#state === "stopping";
    this.#state = "ended";
    for (const call of this.#calls.values()) {
      call.unsubscribe();
      call.settle(
        alone || !canRerun(call) ? { kind: "failed", failure: cause } : { kind: "suspect" },
      );
    }
    this.#calls.clear();
    for (const { stopped } of this.#abandoned.values()) stopped();
    this.#owner.onExit(this, expected ? undefined : cause, running);
  }
}
