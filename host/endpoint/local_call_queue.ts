import { onAbort } from "../async/abort.ts";
import { AGAIN, retry } from "../async/retry.ts";
import { WaitQueue } from "../async/wait_queue.ts";

interface Call {
  /** It starts when this many deliveries have come. Unknown until the queue has been asked. */
  after: number;
  start(): void;
}

/** Keeps the local calls to an ordered function behind what its queue had when they were made. */
export class LocalCallQueue {
  readonly #waiting = new WaitQueue<Call, true>();
  readonly #ready: () => Promise<number>;
  readonly #draining: AbortSignal;
  #delivered = 0;
  #asking = false;

  /** `ready` asks how many messages the queue has. Once `draining` aborts, no more of them come. */
  constructor(ready: () => Promise<number>, draining: AbortSignal) {
    this.#ready = ready;
    this.#draining = draining;
    onAbort(draining, () => this.#startUpTo(Infinity));
  }

  /** Calls `start` in its turn, or out of turn if `signal` aborts first. */
  join(start: () => void, signal: AbortSignal): void {
    if (this.#draining.aborted) return start();
    this.#waiting.wait({ after: Infinity, start }, signal).then((inTurn) => inTurn || start());
    if (!this.#asking) this.#ask();
  }

  /** Call after each delivery has been dispatched. */
  delivered(): void {
    this.#delivered++;
    if (this.#waiting.size > 0) this.#startUpTo(this.#delivered);
  }

  /** Start the call in this tick, so that no later delivery gets in between. */
  #startUpTo(count: number): void {
    for (const { item, resolve } of this.#waiting) {
      if (item.after > count) return;
      resolve(true);
      item.start();
    }
  }

  /** Ask the queue repeatedly, since messages can also leave it without being delivered. */
  async #ask(): Promise<void> {
    this.#asking = true;
    await retry(this.#draining, async () => {
      const calls = [...this.#waiting];
      const last = await this.#ready().then((ready) => this.#delivered + ready, () => Infinity);
      for (const { item } of calls) item.after = Math.min(item.after, last);
      this.#startUpTo(this.#delivered);
      this.#asking = this.#waiting.size > 0;
      return this.#asking ? AGAIN : undefined;
    }, { first: 1, longest: 100 }).catch(() => {});
  }
}
