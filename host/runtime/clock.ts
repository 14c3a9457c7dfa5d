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
