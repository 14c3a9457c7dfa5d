/** A share is never taken of less time than this, in milliseconds, since it would be mostly noise. */
const MIN_PERIOD = 10;

/** How much a worker's thread computes, as Linux's scheduler counts it. */
export class ProcessorTime {
  readonly #path: string;
  #last = { at: performance.now(), ran: 0, waited: 0 };

  constructor(pid: number) {
    this.#path = `/proc/${pid}/schedstat`;
    this.share();
  }

  /**
   * From 0 to 1, since the last reading. Time spent waiting for a core is left out, so a crowded
   * machine changes little. Undefined where the system does not tell.
   */
  share(): number | undefined {
    let text: string;
    try {
      text = Deno.readTextFileSync(this.#path);
    } catch {
      return undefined;
    }
    const [ran, waited] = text.split(" ").map((nanoseconds) => Number(nanoseconds) / 1e6);
    const [before, at] = [this.#last, performance.now()];
    this.#last = { at, ran, waited };
    const period = Math.max(MIN_PERIOD, at - before.at - (waited - before.waited));
    // A kernel that keeps no such figures gives zeros.
    return ran > 0 ? Math.min(1, (ran - before.ran) / period) : undefined;
  }
}
