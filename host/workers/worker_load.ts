/** How often the host samples each worker, in milliseconds. */
export const SAMPLE_INTERVAL = 50;

/** About how many milliseconds of work are worth queueing inside a worker. */
const QUEUED_WORK = 20;
const MAX_WINDOW = 1024;

/** How busy a worker is, as far as the host can tell from its pongs, starts and processor time. */
export class WorkerLoad {
  /** From 0 for idle to 1 for a thread that is never free, over the last few samples. */
  utilization = 0;
  /**
   * Samples since the worker's last frame, while a ping was unanswered. This counts samples and not
   * time, so that a host that was itself suspended does not blame its workers.
   */
  silentSamples = 0;
  /** For each of the last two rounds: the milliseconds of processor time of a call's start, or 0. */
  #roundCosts = [0, 0];
  /** Milliseconds for which one call blocks the thread when it starts. Pessimistic until known. */
  #startCost = QUEUED_WORK;
  #awaitingPong = false;
  #lastPong = performance.now();
  /** The share of the time between the last two pongs that the worker spent working. */
  #busyShare = 0;

  /** What a call takes of the processor. One slow round proves nothing: it may hold a collection. */
  get processorCost(): number {
    return Math.min(...this.#roundCosts);
  }

  /** How many calls may be on their way to the worker, not yet started. */
  get window(): number {
    return Math.max(1, Math.min(MAX_WINDOW, Math.floor(QUEUED_WORK / this.#startCost)));
  }

  /**
   * Takes one sample. True if a ping should go out now. `processorShare` tells a worker that is
   * silent because it computes from one that is only stalled. Without it, both count as busy.
   */
  sample(processorShare: number = 1): boolean {
    const unanswered = this.#awaitingPong;
    if (unanswered) {
      this.silentSamples++;
      this.#roundCosts = [0, 0];
    }
    const busy = unanswered ? processorShare : this.#busyShare;
    this.utilization += (busy - this.utilization) * 0.3;
    this.#awaitingPong = true;
    return !unanswered;
  }

  onFrames(): void {
    this.silentSamples = 0;
  }

  onPong(workMicroseconds: number): void {
    const now = performance.now();
    const period = Math.max(SAMPLE_INTERVAL, now - this.#lastPong);
    this.#busyShare = Math.min(1, workMicroseconds / 1000 / period);
    this.#lastPong = now;
    this.#awaitingPong = false;
  }

  onStarted(count: number, blockedMicroseconds: number, computedMicroseconds: number): void {
    this.#roundCosts = [this.#roundCosts[1], computedMicroseconds / 1000 / count];
    this.#startCost += (blockedMicroseconds / 1000 / count - this.#startCost) * 0.5;
  }
}
