/** How often a worker with calls under way looks at their deadlines, in milliseconds. */
export const TICK = 20;

/**
 * The time that calls are charged. It stands still while the thread is held and shared, since
 * nobody can tell which call holds it, and the others are only waiting.
 */
export class Clock {
  #stalled = 0;
  /** When the event loop should next come round. */
  #expected = Infinity;

  /** For how long it had stood still in all, at the last reading. */
  get stalled(): number {
    return this.#stalled;
  }

  /** `shared`: more than one call has been in the worker since the last reading. */
  read(now: number, shared: boolean): number {
    if (now > this.#expected) {
      if (shared) this.#stalled += now - this.#expected;
      this.#expected = now;
    }
    return now - this.#stalled;
  }

  /** The event loop has come round, and is expected again soon. */
  wind(now: number): void {
    this.#expected = now + 2 * TICK;
  }

  stop(): void {
    this.#expected = Infinity;
  }
}
