// The host's side of one worker: the calls in it, and the limits that it is held to.

import { CallError } from "../api/call_error.ts";
import { messageOf } from "../api/errors.ts";
import { onAbort } from "../async/abort.ts";
import type { Route } from "../config/route.ts";
import type { Link } from "../ipc/link.ts";
import type { Limits } from "../ipc/load.ts";
import { HOST_METHODS, type NestedCall, type TaskMethod } from "../ipc/methods.ts";
import { FRAME, readMethod, sendFailure, sendRequest, sendResult } from "../ipc/protocol.ts";
import type { Task } from "../ipc/task.ts";
import type { Reader } from "../message/bytes.ts";
import type { Content, Publication } from "../message/message.ts";
import { type Failure, type Outcome, passingFailure, timeoutFailure } from "../message/outcome.ts";
import type { Loaded } from "./launcher.ts";
import { readFailure, readNestedCall, readReturned, type Returned } from "./validate.ts";
import { BEAT, WorkerLoad } from "./worker_load.ts";

export interface Job<Name extends TaskMethod = TaskMethod> extends Task {
  method: Name;
  /** Aborts when the message has gone back to the broker. */
  signal: AbortSignal;
  /** A call on this host is waiting for it. */
  nested?: boolean;
}

/** As an `Outcome`, but with the result of the job's own method. */
export type JobOutcome<Name extends TaskMethod = TaskMethod> =
  | Returned<Name>
  | Exclude<Outcome, { kind: "returned" }>;

/**
 * A suspect was in a worker that died or had a stray error, and may or may not have been the cause.
 * Its code may be running until `stopped`.
 */
export type Result = JobOutcome | { kind: "suspect"; stopped?: Promise<void> };

interface Call {
  job: Job;
  /** Whether others were in the worker when it came. */
  joined: boolean;
  settle(result: Result): void;
  /** Stops following the job's signal. */
  unsubscribe(): void;
}

export interface Owner {
  limits: Limits & { name: string; memory: number; http?: Route };
  /** Makes a `ctx.call` for `job`. */
  call(job: Job, request: Publication, timeout: number): Promise<Content>;
  /** The worker may have room for more. */
  progressed(): void;
  /** `cause` is undefined if the host had no more use for it. */
  ended(worker: Worker, cause: Failure | undefined): void;
}

/** How long code may go on after its timeout before its worker is given up, in milliseconds. */
const GRACE = 1000;

/** A worker that is idle gets a ping only once in this many beats. */
const IDLE_BEATS = 10;

/** How many of its callers' credentials the host keeps for each worker, to mask its output. */
const MAX_CREDENTIALS = 1024;
const MAX_CREDENTIAL_CHARACTERS = 2 ** 20;

function weightOf({ message, items }: Task): number {
  return items ? items.reduce((sum, item) => sum + weightOf(item), 0) : message.body.length;
}

function isOverdue(abandonedAt: number): boolean {
  return performance.now() - abandonedAt > GRACE;
}

export class Worker {
  readonly pulse: WorkerLoad = new WorkerLoad();
  readonly ended: Promise<void>;
  readonly #loaded: Loaded;
  readonly #link: Link;
  readonly #owner: Owner;
  readonly #calls = new Map<number, Call>();
  /** Calls that have failed, and whose code has not stopped. */
  readonly #abandoned = new Map<number, { since: number; stopped(): void }>();
  #state: "serving" | "retiring" | "dismissed" | "ended" = "serving";
  #sent = 0;
  #unstarted = 0;
  #bytes = 0;
  #beats = 0;
  #lastBeat = performance.now();
  /** Milliseconds for which no call has started or ended, while the host was there to see it. */
  #stalled = 0;

  constructor(loaded: Loaded, owner: Owner) {
    this.#loaded = loaded;
    this.#link = loaded.link;
    this.#owner = owner;
    loaded.listen((kind, id, payload) => this.#onFrame(kind, id, payload), () => this.#onBurst());
    const timer = setInterval(() => this.#beat(), BEAT);
    this.ended = loaded.death.then((cause) => {
      clearInterval(timer);
      this.#onDeath(cause);
    });
  }

  get serving(): boolean {
    return this.#state === "serving";
  }

  /** How many calls are in it. */
  get size(): number {
    return this.#calls.size;
  }

  /** Whether `job` would start soon here, without crowding the worker's memory. */
  hasRoomFor(job: Job): boolean {
    if (!this.serving || !this.#link.open) return false;
    if (this.pulse.silence > (this.size === 0 ? 0 : 2)) return false;
    return this.size === 0 || (this.#unstarted < this.pulse.window &&
      this.#bytes + weightOf(job) <= this.#owner.limits.memory / 8);
  }

  run(job: Job, settle: (result: Result) => void): void {
    if (this.size === 0) this.#stalled = 0;
    const id = this.#sent++ >>> 0;
    const unsubscribe = onAbort(job.signal, () => this.#link.send(FRAME.abort, id));
    this.#calls.set(id, { job, settle, unsubscribe, joined: this.size > 0 });
    if (this.#owner.limits.http) {
      this.#loaded.credentials.add(job).keepNewest(MAX_CREDENTIALS, MAX_CREDENTIAL_CHARACTERS);
    }
    this.#unstarted++;
    this.#bytes += weightOf(job);
    sendRequest(this.#link, id, job.method, job);
  }

  /** Takes no more calls, and ends when those in it have. */
  retire(): void {
    if (this.serving) this.#state = "retiring";
    const stopping = [...this.#abandoned.values()].some(({ since }) => !isOverdue(since));
    if (this.#state !== "retiring" || this.size > 0 || stopping) return;
    this.#state = "dismissed";
    if (this.#abandoned.size === 0) this.#loaded.dismiss();
    else this.#loaded.kill(timeoutFailure(this.#owner.limits.timeout));
  }

  #onFrame(kind: number, id: number, payload: Reader): void {
    const { maxBody } = this.#owner.limits;
    const { explain } = this.#loaded;
    switch (kind) {
      case FRAME.result:
        return this.#settle(id, readReturned(payload, this.#held(id).job, maxBody, explain));
      case FRAME.started:
        if (id === 0 || id > this.#unstarted) throw new Error("it started calls that it never got");
        this.#unstarted -= id;
        this.#stalled = 0;
        return this.pulse.started(id, payload.u32());
      case FRAME.pong:
        return this.pulse.pong(id);
      case FRAME.failure:
        return this.#settle(id, { kind: "failed", failure: readFailure(payload, explain) });
      case FRAME.abandoned: {
        const { promise, resolve } = Promise.withResolvers<void>();
        const failure = readFailure(payload, explain);
        // A connection that this call opened raises the errors of every call that uses it.
        const shared = this.#held(id).joined || id !== (this.#sent - 1) >>> 0;
        const verdict = shared && failure.code === "crashed"
          ? { kind: "suspect" } as const
          : { kind: "failed", failure } as const;
        this.#settle(id, { ...verdict, stopped: promise });
        return void this.#abandoned.set(id, { since: performance.now(), stopped: resolve });
      }
      case FRAME.stopped:
        this.#abandoned.get(id)?.stopped();
        return void this.#abandoned.delete(id);
      case FRAME.retire:
        return this.retire();
      case FRAME.request:
        readMethod(payload, HOST_METHODS);
        return this.#serveCall(id, readNestedCall(payload, maxBody));
      default:
        throw new Error(`it sent a frame of the unknown kind ${kind}`);
    }
  }

  #onBurst(): void {
    this.pulse.heard();
    if (!this.serving) this.retire();
    this.#owner.progressed();
  }

  #held(id: number): Call {
    const call = this.#calls.get(id);
    if (!call) throw new Error("it spoke for a call that it does not hold");
    return call;
  }

  #settle(id: number, result: Result): void {
    const { job, settle, unsubscribe } = this.#held(id);
    unsubscribe();
    this.#calls.delete(id);
    this.#bytes -= weightOf(job);
    this.#stalled = 0;
    settle(result);
  }

  #serveCall(id: number, { parent, timeout, request }: NestedCall): void {
    this.#owner.call(this.#held(parent).job, request, timeout).then(
      (reply) => sendResult(this.#link, id, "call", reply),
      (error) => {
        const code = error instanceof CallError ? error.code : "failed";
        sendFailure(this.#link, id, { ...passingFailure("failed", messageOf(error)), code });
      },
    );
  }

  #beat(): void {
    const { timeout } = this.#owner.limits;
    const resting = this.size === 0 && this.pulse.load < 0.05 && this.pulse.silence === 0;
    if (!resting || this.#beats++ % IDLE_BEATS === 0) {
      if (this.pulse.beat()) this.#link.send(FRAME.ping, 0);
      this.#loaded.checkMemory();
    }
    const runaway = [...this.#abandoned.values()].some(({ since }) => isOverdue(since));
    if (runaway || !this.serving) this.retire();

    const now = performance.now();
    this.#stalled += Math.min(now - this.#lastBeat, 4 * BEAT);
    this.#lastBeat = now;
    const silent = this.pulse.silence * BEAT >= GRACE;
    if (this.size === 0) {
      // No call is waiting on it, so it gets longer than a busy machine would keep it from running.
      if (this.pulse.silence * BEAT < 3 * GRACE) return;
      this.#loaded.kill(passingFailure("timeout", "Code that outlived its call held the thread"));
    } else if (this.#stalled > (silent ? 1 : this.size) * timeout + GRACE) {
      // One that answers reports its own timeouts, but not if its calls take turns to hold the
      // thread or have broken its timers. By now there was time for each of them in full.
      this.#loaded.kill(timeoutFailure(timeout));
    }
  }

  #onDeath(cause: Failure): void {
    // An earlier call may have left a timer or a leak behind, so a call is sure to be the cause
    // only in a fresh worker. A timeout is taken on less proof, since proof takes as long again.
    const alone = this.size === 1 &&
      (this.#sent === 1 || (cause.code === "timeout" && this.serving));
    const expected = this.#state === "dismissed";
    this.#state = "ended";
    for (const { settle, unsubscribe } of this.#calls.values()) {
      unsubscribe();
      settle(alone ? { kind: "failed", failure: cause } : { kind: "suspect" });
    }
    this.#calls.clear();
    for (const { stopped } of this.#abandoned.values()) stopped();
    this.#owner.ended(this, expected ? undefined : cause);
  }
}
