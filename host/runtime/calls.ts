// The calls in one worker: starting them, timing them and reporting how they end.

import { InFlightMap } from "../async/in_flight_map.ts";
import type { FunctionModule } from "../config/exports.ts";
import type { Link } from "../ipc/link.ts";
import { type ResultOf, type TaskMethod, timeoutOf } from "../ipc/methods.ts";
import { FRAME, sendFailure, sendResult } from "../ipc/protocol.ts";
import type { Task } from "../ipc/task.ts";
import { type Failure, timeoutFailure } from "../message/outcome.ts";
import { type Call, runAsCall } from "./async_context.ts";
import { Clock, REAL_TIME, TICK, type Time } from "./clock.ts";
import { CallContext, type CallEnvironment } from "./context.ts";
import { failureOf } from "./failure.ts";
import type { MaybePromise } from "./maybe_promise.ts";
import { TASK_METHODS } from "./task_methods.ts";
import { failureIfTooLate } from "./too_late.ts";

/** One of the worker's functions. */
export interface Served {
  module: FunctionModule;
  environment: CallEnvironment;
}

export class Calls {
  /** By their places in the `Load`. One that did not load leaves a gap. */
  readonly functions: Served[] = [];
  /** Set it before the first call. */
  time: Time = REAL_TIME;
  readonly #link: Link;
  readonly #running = new InFlightMap<number, Call>();
  readonly #clock = new Clock();
  #ticker?: ReturnType<typeof setInterval>;
  /** Whether `ctx.deadline` has read the clock since the last tick. */
  #readSinceTick = false;

  constructor(link: Link) {
    this.#link = link;
  }

  add(place: number, module: FunctionModule, environment: CallEnvironment): void {
    this.functions[place] = {
      module,
      environment: {
        ...environment,
        stalledFor: (id) => this.#stalledFor(id),
        extend: (id, timeout) => this.#extend(id, timeout),
      },
    };
  }

  get size(): number {
    return this.#running.size;
  }

  /** Runs a call until it first awaits. */
  start(id: number, place: number, method: TaskMethod, task: Task): void {
    const tooLate = failureIfTooLate(method, task);
    if (tooLate) return sendFailure(this.#link, id, tooLate);
    const { module, environment: usual } = this.functions[place];
    const timeout = timeoutOf(method, task, usual.timeout);
    const environment = timeout === usual.timeout ? usual : { ...usual, timeout };
    const context = new CallContext(id, task, environment);
    const started = this.time.now();
    const { paused } = this.time;
    const call: Call = { id, method, task, context, started, timeout, paused, due: Infinity };
    this.#running.set(id, call);
    let result: MaybePromise<ResultOf<TaskMethod>> | undefined;
    let failure: Failure | undefined;
    try {
      result = runAsCall<typeof result>(
        call,
        () => TASK_METHODS[method](module, task, context, environment),
      );
    } catch (thrown) {
      failure = failureOf(thrown);
    }
    // No other call has run since this one started, so all of that time counts as its own.
    const now = this.time.now();
    call.due = this.#readClock(now) + call.timeout - (now - call.started);
    if (!(result instanceof Promise)) return this.#end(call, now, result, failure);

    call.stalled = this.#clock.stalled;
    result.then(
      (result) => this.#end(call, this.time.now(), result),
      (thrown) => this.#end(call, this.time.now(), undefined, failureOf(thrown)),
    );
    if (this.#ticker !== undefined) return;
    this.#clock.tick(now);
    this.#ticker = setInterval(() => this.#tick(), TICK);
  }

  /** Asks a call to stop. It still has until its timeout. */
  abort(id: number, reason: Error): void {
    const call = this.#running.get(id);
    if (call) runAsCall(call, () => call.context.abort(reason));
  }

  /** Fails a call, if its code is still running. */
  abandon(call: Call, failure: Failure): void {
    if (!this.#running.has(call.id)) return;
    sendFailure(this.#link, call.id, call.context.maskFailure(failure), FRAME.abandoned);
    const name = failure.code === "timeout" ? "TimeoutError" : "AbortError";
    this.abort(call.id, new DOMException(failure.message, name));
    this.#running.delete(call.id);
    call.context.close();
  }

  #end(call: Call, now: number, result?: ResultOf<TaskMethod>, failure?: Failure): void {
    const { id, method, context, task } = call;
    const late = this.#readClock(now) > call.due;
    // A function that gives up at its deadline throws, but the cause is the deadline.
    const deadline = failure && !failure.permanent ? context.deadline : Infinity;
    const gaveUp = failure && Date.now() >= deadline - 1;
    if (!this.#running.delete(id)) return this.#link.send(FRAME.stopped, id);
    context.close();
    if (late || gaveUp) {
      const timeout = timeoutFailure(call.timeout);
      const byCaller = !late && task.deadline === deadline;
      failure = byCaller ? { ...timeout, message: "The caller's deadline passed" } : timeout;
    }
    if (failure) return sendFailure(this.#link, id, context.maskFailure(failure));
    sendResult(this.#link, id, method, result!);
  }

  #extend(id: number, timeout: number): void {
    const call = this.#running.get(id);
    if (!call) return;
    call.started = this.time.now();
    call.paused = this.time.paused;
    call.timeout = timeout;
    call.due = this.#readClock(call.started) + timeout;
    call.stalled = this.#clock.stalled;
    this.#link.send(FRAME.extend, id, (writer) => writer.u32(timeout));
  }

  #tick(): void {
    const now = this.time.now();
    const elapsed = this.#readClock(now);
    this.#readSinceTick = false;
    this.#clock.tick(now);
    for (const call of this.#running.values()) {
      if (elapsed > call.due) this.abandon(call, timeoutFailure(call.timeout));
      // New calls could keep the clock stalled for ever, and this call would never time out.
      else if (now - call.started > 2 * call.timeout) this.#link.send(FRAME.retire, 0);
      else if (call.task.deadline !== undefined && call.task.deadline <= Date.now()) {
        this.abort(call.id, new DOMException("The caller's deadline passed", "TimeoutError"));
      }
    }
    if (this.#running.size > 0) return;
    clearInterval(this.#ticker);
    this.#ticker = undefined;
    this.#clock.stop();
  }

  #stalledFor(id: number): number {
    const call = this.#running.get(id);
    if (!call) return 0;
    const now = this.time.now();
    const paused = this.time.paused - call.paused;
    if (call.stalled === undefined) return Math.round(paused);
    // Read at most once a tick. Otherwise a loop that polls `ctx.deadline` would keep moving it.
    if (!this.#readSinceTick) this.#readClock(now);
    this.#readSinceTick = true;
    return Math.round(paused + this.#clock.stalled - call.stalled);
  }

  #readClock(now: number): number {
    // Another function's timer can block the thread too, with no call of its own under way.
    return this.#clock.read(now, this.#running.size > 1 || this.functions.length > 1);
  }
}
