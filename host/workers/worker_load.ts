/** How often the host looks at each worker, in milliseconds. */
export const BEAT = 50;

/** Holding the thread for this long is about as much as is worth queueing inside a worker. */
const QUEUED_WORK = 20;
const MAX_WINDOW = 1024;

/** What the host can tell of how busy a worker is, from its answers to pings and to calls. */
export class WorkerLoad {
  /** From 0 for idle to 1 for a thread that is never free, over the last few beats. */
  load = 0;
  /** Beats since the worker last said anything, while it owed an answer. Beats, and not time, so
   * that a host that was itself suspended does not blame its workers. */
  silence = 0;
  /** Milliseconds for which one call holds the thread when it starts. Pessimistic until known. */
  #cost = QUEUED_WORK;
  #pinged = false;
  #lastPong = performance.now();
  #share = 0;

  /** How many calls may be on their way to the worker, not yet started. */
  get window(): number {
    return Math.max(1, Math.min(MAX_WINDOW, Math.floor(QUEUED_WORK / this.#cost)));
  }

  /** Takes one sample. True if a ping should go out now. */
  beat(): boolean {
    const owed = this.#pinged;
    if (owed) this.silence++;
    this.load += ((owed ? 1 : this.#share) - this.load) * 0.3;
    this.#pinged = true;
    return !owed;
  }

  heard(): void {
    this.silence = 0;
  }

  pong(workMicroseconds: number): void {
    const now = performance.now();
    this.#share = Math.min(1, workMicroseconds / 1000 / Math.max(BEAT, now - this.#lastPong));
    this.#lastPong = now;
    this.#pinged = false;
  }

  started(count: number, heldMicroseconds: number): void {
    this.#cost += (heldMicroseconds / 1000 / count - this.#cost) * 0.5;
  }
}
