import { WaitQueue } from "./wait_queue.ts";

/** Admits up to a limit, in the order of arrival. The limit is read anew each time. */
export class Semaphore {
  readonly #limit: () => number;
  readonly #waiting = new WaitQueue<void, true>();
  #held = 0;

  constructor(limit: () => number) {
    this.#limit = limit;
  }

  /** Whether `acquire` would not have to wait. */
  get hasRoom(): boolean {
    return this.#waiting.size === 0 && this.#held < this.#limit();
  }

  /** Resolves with nothing if `signal` aborts before there is room. */
  acquire(signal: AbortSignal): Promise<true | undefined> {
    if (this.hasRoom && !signal.aborted) {
      this.#held++;
      return Promise.resolve(true);
    }
    const admitted = this.#waiting.wait(undefined, signal);
    this.#admit();
    return admitted;
  }

  release(): void {
    this.#held--;
    this.#admit();
  }

  #admit(): void {
    while (this.#waiting.size > 0 && this.#held < this.#limit()) {
      this.#held++;
      this.#waiting.first!.resolve(true);
    }
  }
}
