// A prefetch holds one consumer to `concurrency`. But after a pause, an edit or a lost connection,
// the calls of an earlier consumer may still be running, and they count too.

import type { Delivery } from "../broker/consumer.ts";

export class Turnstile {
  readonly #limit: () => number;
  readonly #waiting = new Map<Delivery, () => Promise<void>>();
  readonly #watched = new WeakSet<AbortSignal>();
  #inside = 0;

  constructor(limit: () => number) {
    this.#limit = limit;
  }

  /** Starts `work`, which must not reject, in its turn. If its consumer stops first, it goes back. */
  enter(delivery: Delivery, work: () => Promise<void>): void {
    if (this.#waiting.size === 0 && this.#inside < this.#limit()) return this.#start(work);
    this.#waiting.set(delivery, work);
    if (!this.#watched.has(delivery.stopping)) {
      this.#watched.add(delivery.stopping);
      delivery.stopping.addEventListener("abort", () => this.#turnAway());
    }
    if (delivery.stopping.aborted) this.#turnAway();
    this.#advance();
  }

  #start(work: () => Promise<void>): void {
    this.#inside++;
    work().then(this.#leave);
  }

  readonly #leave = (): void => {
    this.#inside--;
    this.#advance();
  };

  #advance(): void {
    for (const [delivery, work] of this.#waiting) {
      if (this.#inside >= this.#limit()) return;
      this.#waiting.delete(delivery);
      this.#start(work);
    }
  }

  #turnAway(): void {
    for (const delivery of this.#waiting.keys()) {
      if (delivery.stopping.aborted && this.#waiting.delete(delivery)) delivery.handBack();
    }
  }
}
