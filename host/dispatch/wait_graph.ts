import { InFlightMap } from "../async/in_flight_map.ts";

/**
 * Tracks which functions of this host are waiting for which others, for a reply or for room in a
 * full queue. A function is identified by its queue. A waiting call keeps its `concurrency` slot,
 * so a cycle of waits can deadlock.
 */
export class WaitGraph {
  /** For each function, how many waits it has for each other. */
  readonly #waits = new Map<string, Map<string, number>>();
  readonly #watches = new InFlightMap<number, { from: string; to: string; notify(): void }>();
  #lastWatch = 0;

  /** Records that `from` waits for each of `to`, until the result is disposed of. */
  add(from: string, to: readonly string[]): Disposable {
    const waits = this.#waits.get(from) ?? new Map<string, number>();
    this.#waits.set(from, waits);
    const change = (step: number): void => {
      for (const other of to) {
        const count = (waits.get(other) ?? 0) + step;
        if (count > 0) waits.set(other, count);
        else waits.delete(other);
      }
    };
    const isNew = to.some((other) => !waits.has(other));
    change(1);
    for (const watch of isNew ? this.#watches.values() : []) {
      if (this.reaches([watch.to], watch.from)) watch.notify();
    }
    return { [Symbol.dispose]: () => change(-1) };
  }

  /**
   * Calls `notify` if `from`'s wait for `to` is part of a cycle, now or later. Returns a function
   * that unsubscribes.
   */
  onCircle(from: string, to: string, notify: () => void): () => void {
    const id = ++this.#lastWatch;
    if (this.reaches([to], from)) notify();
    else this.#watches.set(id, { from, to, notify });
    return () => this.#watches.delete(id);
  }

  /** Whether any of `from` is `to`, or waits for it, directly or through others. */
  reaches(from: readonly string[], to: string): boolean {
    const reached = new Set(from);
    for (const one of reached) {
      for (const next of this.#waits.get(one)?.keys() ?? []) reached.add(next);
    }
    return reached.has(to);
  }
}
