// When to poll the files. Polling hundreds of them four times a second makes so much garbage that
// V8 never takes the host for idle, and so keeps 65 MB more.

/** Milliseconds between polls that each function adds. */
const FOR_EACH_FUNCTION = 15;
const LONGEST = 5000;

/** A large project is polled less often, and at once when a file watcher has seen something. */
export class PollSchedule implements Disposable {
  readonly #folder: string;
  readonly #tick: number;
  #watcher?: Deno.FsWatcher;
  #watching?: Promise<void>;
  #next = 0;

  /** `isDue` is asked every `tick` milliseconds. */
  constructor(folder: string, tick: number) {
    this.#folder = folder;
    this.#tick = tick;
  }

  isDue(functions: number): boolean {
    const interval = Math.min(LONGEST, functions * FOR_EACH_FUNCTION);
    if (interval <= this.#tick) return true;
    // Without a watcher, as when the system has none left, a change is only seen later.
    this.#watching ??= this.#watch().catch(() => {});
    if (performance.now() < this.#next) return false;
    this.#next = performance.now() + interval;
    return true;
  }

  [Symbol.dispose](): void {
    this.#watcher?.close();
  }

  async #watch(): Promise<void> {
    try {
      for await (const { kind } of this.#watcher = Deno.watchFs(this.#folder)) {
        if (kind !== "access") this.#next = 0;
      }
    } finally {
      this.#watcher = undefined;
    }
  }
}
