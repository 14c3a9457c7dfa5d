import { onAbort } from "../async/abort.ts";
import { AGAIN, retry } from "../async/retry.ts";
import { WaitQueue } from "../async/wait_queue.ts";

interface Call {
  /** The call starts after this many deliveries. `Infinity` until the queue's depth is known. */
  after: number;
  start(): void;
}

/** Makes a local call to an ordered function wait for the messages that were queued before it. */
export class LocalCallQueue {
  readonly #waiting = new WaitQueue<Call, true>();
  readonly #ready: () => Promise<number>;
  readonly #draining: AbortSignal;
  #delivered = 0;
  #asking = false;

  /** `ready` gets the queue's count of ready messages. Once `draining` aborts, deliveries stop. */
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

  /** Starts the calls synchronously, so that no later delivery overtakes them. */
  #startUpTo(count: number): void {
    for (const { item, resolve } of this.#waiting) {
      if (item.after > count) return;
      resolve(true);
      item.start();
    }
  }

  /** Polls the queue's depth, since messages can also expire or be purged without a delivery. */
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
