/** Callbacks that are put off so that they run together, each for at most `limit` milliseconds. */
export class Deferred {
  readonly #limit: number;
  readonly #callbacks: (() => void)[] = [];
  #timer?: ReturnType<typeof setTimeout>;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get size(): number {
    return this.#callbacks.length;
  }

  add(callback: () => void): void {
    this.#callbacks.push(callback);
    this.#timer ??= setTimeout(() => this.runAll(), this.#limit);
  }

  /** In the order in which they were added. */
  runAll(): void {
    if (this.#timer === undefined) return;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const callback of this.#callbacks.splice(0)) callback();
  }
}
