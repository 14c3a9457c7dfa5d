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
 * Tasks start in rounds of this many milliseconds, and a round's results share one write. A longer
 * round would save wake-ups, but its finished calls would wait for a slow or dying neighbour, its
 * async calls would lose that time from their timeouts, and large results would pile up.
 */
const ROUND = 1;

export class TaskQueue {
  /** The worker's limit, in bytes. */
  memory = Infinity;
  readonly #link: Link;
  readonly #calls: Calls;
  readonly #queued: { id: number; place: number; method: TaskMethod; task: Task }[] = [];
  /** Since the last `takeWork`: the time that rounds have taken, and the processor time before. */
  readonly #work = { thread: 0, processor: 0 };
  /** The processor time after the last round, unless that was too short to be worth asking. */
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
    while (this.#queued.length > 0) {
      collectAfterLargeFrames(this.#link, this.memory);
      // Calls that go on to wait for I/O belong in one worker, however they begin.
      const before = this.#calls.size === 0 ? this.#afterRound : undefined;
      const { count, blocked } = this.#startRound();
      const after = this.#afterRound = blocked < ROUND * 1000 ? undefined : processorTime();
      const computed = before && after ? Math.min(blocked, after - before) : 0;
      this.#link.send(FRAME.started, count, (writer) => writer.u32(blocked).u32(computed));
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

  /** `blocked` is in microseconds. */
  #startRound(): { count: number; blocked: number } {
    const since = performance.now();
    let count = 0;
    let took = 0;
    while (count < this.#queued.length && took < ROUND) {
      const { id, place, method, task } = this.#queued[count++];
      this.#calls.start(id, place, method, task);
      took = performance.now() - since;
    }
    this.#queued.splice(0, count);
    this.#work.thread += took * 1000;
    return { count, blocked: took * 1000 };
  }
}
