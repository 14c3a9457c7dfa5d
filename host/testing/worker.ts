// A worker in the test's process. It is a real worker's runtime, and the frames between it and the
// host are encoded and checked as they are on a socket.

import { setImmediate } from "node:timers/promises";
import { CallError } from "../api/call_error.ts";
import { messageOf } from "../api/errors.ts";
import { onAbort, unlessAborted } from "../async/abort.ts";
import { MAX_TIMEOUT } from "../async/timeouts.ts";
import type { FunctionModule } from "../config/exports.ts";
import type { Settings } from "../config/settings.ts";
import type { Link } from "../ipc/link.ts";
import { CODECS, HOST_METHODS, type TaskMethod } from "../ipc/methods.ts";
import { FRAME, readMethod, sendFailure, sendResult } from "../ipc/protocol.ts";
import type { Task } from "../ipc/task.ts";
import type { LogRecord } from "../log/record.ts";
import { Reader, Writer } from "../message/bytes.ts";
import { isRequest } from "../message/message.ts";
import { retryableFailure } from "../message/outcome.ts";
import { Calls } from "../runtime/calls.ts";
import { HostRequests } from "../runtime/host_requests.ts";
import type { Pool } from "../workers/pool.ts";
import { readFailure, readHostParams, readReturned } from "../workers/validate.ts";
import type { Job, JobOutcome } from "../workers/worker.ts";
import type { Clock } from "./clock.ts";
import type { Driver, Running } from "./driver.ts";
import { asLogged } from "./log.ts";

interface Call extends Running {
  job: Job;
  /** Aborts the call's signal at its caller's deadline, since the clock stands still meanwhile. */
  deadline?: ReturnType<typeof setTimeout>;
  end(outcome: JobOutcome): void;
}

/** What a call waits for while the host serves one of these methods. */
const WAITS = { call: "calls", stream: "calls", read_stream: "reads" } as const;

/** Runs one function. */
export class LocalWorker implements Pick<Pool, "run" | "warm"> {
  readonly #clock: Clock;
  readonly #driver: Driver;
  readonly #maxBody: number;
  readonly #running = new Map<number, Call>();
  readonly #toHost = linkTo((...frame) => this.#clock.asHost(() => this.#onFrame(...frame)));
  readonly #toWorker = linkTo((...frame) => this.#requests.onResponse(...frame));
  readonly #requests: HostRequests = new HostRequests(this.#toHost);
  readonly #calls = new Calls(this.#toHost);
  #lastId = 0;

  constructor(
    { module, settings }: { module: FunctionModule; settings: Settings },
    { clock, driver, logs }: { clock: Clock; driver: Driver; logs: LogRecord[] },
  ) {
    this.#clock = clock;
    this.#driver = driver;
    const { name, body, timeout, maxBody, reply } = settings;
    this.#maxBody = maxBody;
    this.#calls.add(0, module, {
      ...{ name, body, timeout, maxBody },
      isRequest: (message) => isRequest(message, reply),
      log: (record, from) => void logs.push(asLogged(record, name, from)),
      ask: this.#requests.ask,
    });
    onAbort(driver.signal, () => {
      for (const [id, call] of this.#running) {
        this.#abort(id, new DOMException("The test host has stopped", "AbortError"));
        call.end({ kind: "withdrawn" });
      }
    });
  }

  warm(): Promise<void> {
    return Promise.resolve();
  }

  run<Name extends TaskMethod>(job: Job<Name>): Promise<JobOutcome<Name>> {
    if (job.signal.aborted || this.#driver.signal.aborted) {
      return Promise.resolve({ kind: "withdrawn" });
    }
    const id = ++this.#lastId;
    const { params } = CODECS[job.method as TaskMethod];
    const task = params.read(payloadOf((writer) => params.write(writer, job)));
    return new Promise((resolve) => {
      const end = (outcome: JobOutcome): void => {
        clearTimeout(call.deadline);
        this.#running.delete(id);
        this.#driver.jobs.delete(call);
        this.#clock.calls--;
        this.#driver.changed();
        resolve(outcome as JobOutcome<Name>);
      };
      const call: Call = { job, calls: 0, reads: 0, streams: false, end };
      this.#running.set(id, call);
      this.#driver.jobs.add(call);
      this.#clock.calls++;
      // Without a turn of the event loop, a chain of calls would keep every timeout from firing.
      setImmediate().then(() => {
        if (this.#running.has(id)) this.#clock.asFunction(() => this.#start(id, call, task));
      });
    });
  }

  #start(id: number, call: Call, task: Task): void {
    if (task.deadline !== undefined) {
      const late = new DOMException("The caller's deadline passed", "TimeoutError");
      const left = Math.min(task.deadline - Date.now(), MAX_TIMEOUT);
      call.deadline = setTimeout(() => call.streams || this.#abort(id, late), left);
    }
    this.#calls.start(id, 0, call.job.method, task);
  }

  #abort(id: number, reason: Error): void {
    this.#clock.asFunction(() => this.#calls.abort(id, reason));
  }

  #onFrame(kind: number, id: number, payload: Reader): void {
    if (kind === FRAME.request) return void this.#serve(id, payload);
    const call = this.#running.get(id);
    const asItIs = (text: string): string => text;
    if (kind === FRAME.failure || kind === FRAME.abandoned) {
      call?.end({ kind: "failed", failure: readFailure(payload, asItIs) });
    } else if (kind === FRAME.result) {
      call?.end(readReturned(payload, call.job, this.#maxBody, asItIs));
    }
  }

  async #serve(id: number, payload: Reader): Promise<void> {
    const method = readMethod(payload, HOST_METHODS);
    const call = this.#running.get(payload.u32());
    const wait = WAITS[method as keyof typeof WAITS];
    await setImmediate();
    if (call && wait) call[wait]++;
    this.#driver.changed();
    try {
      if (!call) throw new CallError("expired", "The call has ended");
      const params = readHostParams(method, payload, this.#maxBody);
      const served = call.job.serve(method, params);
      sendResult(this.#toWorker, id, method, await unlessAborted(served, this.#driver.signal));
      call.streams ||= method === "open_stream";
    } catch (error) {
      const code = error instanceof CallError ? error.code : "failed";
      sendFailure(this.#toWorker, id, { ...retryableFailure("failed", messageOf(error)), code });
    } finally {
      if (call && wait) call[wait]--;
      this.#driver.changed();
    }
  }
}

function linkTo(receive: (kind: number, id: number, payload: Reader) => void): Link {
  const link: Pick<Link, "send"> = { send: (kind, id, fill) => receive(kind, id, payloadOf(fill)) };
  return link as Link;
}

/** A new writer for each frame would allocate a slab for each. */
const writer = new Writer();

function payloadOf(fill?: (writer: Writer) => void): Reader {
  writer.take();
  fill?.(writer);
  return new Reader(writer.take());
}
