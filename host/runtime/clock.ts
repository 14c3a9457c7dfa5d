/** How often a worker with calls under way checks their deadlines, in milliseconds. */
export const TICK = 20;

/**
 * The time that counts towards timeouts. It stalls while the thread is blocked with several calls
 * under way: nothing tells which of them blocks it, and the others must not time out for that.
 */
export class Clock {
  #stalled = 0;
  /** When the next tick is overdue, which means that the thread is blocked. */
  #nextTickBy = Infinity;

  /** The total time for which the clock had stalled, at the last reading. */
  get stalled(): number {
    return this.#stalled;
  }

  /** `shared`: more than one call has been in the worker since the last reading. */
  read(now: number, shared: boolean): number {
    if (now > this.#nextTickBy) {
      if (shared) this.#stalled += now - this.#nextTickBy;
      this.#nextTickBy = now;
    }
    return now - this.#stalled;
  }

  /** Records that the event loop is turning, and expects another tick soon. */
  tick(now: number): void {
    this.#nextTickBy = now + 2 * TICK;
  }

  stop(): void {
    this.#nextTickBy = Infinity;
  }
}

/** The processor time of this process, in microseconds. */
export function processorTime(): number {
  // What `process.cpuUsage` calls, without the 3 MB that loading `process` costs.
  const { user, system } = (Deno as unknown as Pick<NodeJS.Process, "cpuUsage">).cpuUsage();
  return user + system;
}

/** The time in a worker, in milliseconds. */
export interface Time {
  now(): number;
  /** How much `now` has left out so far, for breakpoints. */
  readonly paused: number;
}

export const REAL_TIME: Time = { now: () => performance.now(), paused: 0 };

/**
 * Time that stands still at a breakpoint. No message could tell a worker of a pause before its code
 * goes on. But it reads the time at every tick, so a pause is a long gap that used no processor.
 */
export class DebuggedTime implements Time {
  paused = 0;
  #last = { wall: performance.now(), processor: processorTime() };

  now(): number {
    const [wall, processor] = [performance.now(), processorTime()];
    const worked = (processor - this.#last.processor) / 1000;
    this.paused += Math.max(0, wall - this.#last.wall - worked - 2 * TICK);
    this.#last = { wall, processor };
    return wall - this.paused;
  }
}
