// The tasks that a worker has been sent and has not started, and how much work it has done.

import type { Link } from "../ipc/link.ts";
import type { TaskMethod } from "../ipc/methods.ts";
import { FRAME } from "../ipc/protocol.ts";
import type { Task } from "../ipc/task.ts";
import { readable } from "../message/bytes.ts";
import type { Calls } from "./calls.ts";
import { processorTime } from "./clock.ts";
import { collectAfterLargeFrames } from "./garbage.ts";

/**
 * Tasks start in rounds, and a round's results share one write, which wakes the host and the broker
 * once. A round ends after the first of these times, in milliseconds, if it has started half of the
 * tasks that came together. The host can then send more while the rest run. It ends after the
 * second in any case.
 */
const SHORT_ROUND = 1;
const LONG_ROUND = 20;

export class TaskQueue {
  /** The worker's limit, in bytes. */
  memory = Infinity;
  readonly #link: Link;
  readonly #calls: Calls;
  readonly #queued: { id: number; place: number; method: TaskMethod; task: Task }[] = [];
  /** Since the last `takeWork`: the time that rounds have taken, and the processor time before. */
  readonly #work = { thread: 0, processor: 0 };
  /** The processor time at the end of the last round, unless that was too short to be worth asking. */
  #afterRound?: number;

  constructor(link: Link, calls: Calls) {
    this.#link = link;
    this.#calls = calls;
  }

  add(id: number, place: number, method: TaskMethod, task: Task): void {
    const { properties } = task.message;
    // It is read for the input and again for the result, so it is decoded once, here.
    if (properties.contentType) properties.contentType = readable(properties.contentType);
    this.#queued.push({ id, place, method, task });
  }

  readonly startAll = async (): Promise<void> => {
    const half = this.#queued.length / 2;
    while (this.#queued.length > 0) {
      collectAfterLargeFrames(this.#link, this.memory);
      this.#startRound(half);
      if (this.#queued.length > 0) await this.#link.flush();
    }
  };

  /**
   * The microseconds of work since the last call. Processor time alone would understate it on a
   * machine that is overloaded.
   */
  takeWork(): number {
    const used = processorTime();
    const done = Math.max(this.#work.thread, used - this.#work.processor);
    this.#work.thread = 0;
    this.#work.processor = used;
    return done;
  }

  #startRound(enough: number): void {
    const since = performance.now();
    let count = 0;
    let took = 0;
    while (count < this.#queued.length && took < (count < enough ? LONG_ROUND : SHORT_ROUND)) {
      const { id, place, method, task } = this.#queued[count++];
      this.#calls.start(id, place, method, task);
      took = performance.now() - since;
    }
    this.#queued.splice(0, count);
    const blocked = took * 1000;
    this.#work.thread += blocked;

    const before = this.#afterRound;
    const after = this.#afterRound = took < SHORT_ROUND ? undefined : processorTime();
    const computed = before && after ? Math.min(blocked, after - before) : 0;
    this.#link.send(FRAME.started, count, (writer) => writer.u32(blocked).u32(computed));
  }
}
