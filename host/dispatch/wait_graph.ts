import { InFlightMap } from "../async/in_flight_map.ts";

/**
 * Tracks which functions of this host are waiting for which others, for a reply or for room in a
 * full queue. A function is identified by its queue. A waiting call keeps its `concurrency` slot,
 * so a cycle of waits can deadlock.
 */
export class WaitGraph {
  /** By the function that waits, and then by the one that it waits for. */
  readonly #edges = new Map<string, Map<string, Edge>>();
  readonly #watches = new InFlightMap<number, { from: string; to: string; notify(): void }>();
  #lastWatch = 0;

  /** Records that `from` waits for `to`, until the result is disposed of, once. */
  add(from: string, to: string): Disposable {
    let edges = this.#edges.get(from);
    if (!edges) this.#edges.set(from, edges = new Map());
    let edge = edges.get(to);
    if (!edge) edges.set(to, edge = new Edge());
    if (++edge.waits > 1) return edge;
    for (const watch of this.#watches.values()) {
      if (this.reaches([watch.to], watch.from)) watch.notify();
    }
    return edge;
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
      for (const [next, { waits }] of this.#edges.get(one) ?? []) if (waits > 0) reached.add(next);
    }
    return reached.has(to);
  }
}

class Edge implements Disposable {
  waits = 0;

  [Symbol.dispose](): void {
    this.waits--;
  }
}
