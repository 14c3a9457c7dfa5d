import type { Case } from "../case.ts";

export interface Waiter<Result> {
  it: Case;
  /** By `performance.now()`. */
  since: number;
  /** Takes it out of the line. */
  leave(result: Result | { kind: "withdrawn" }): void;
}

/** Messages that wait for something, first come first served, until their consumer stops. */
export class Line<Result> {
  readonly waiters: Set<Waiter<Result>> = new Set();
  readonly #watched = new WeakSet<AbortSignal>();

  join(it: Case): Promise<Result | { kind: "withdrawn" }> {
    const { stopping } = it.delivery;
    if (stopping.aborted) return Promise.resolve({ kind: "withdrawn" });
    if (!this.#watched.has(stopping)) {
      this.#watched.add(stopping);
      stopping.addEventListener("abort", () => {
        for (const { it, leave } of this.waiters) {
          if (it.delivery.stopping.aborted) leave({ kind: "withdrawn" });
        }
      });
    }
    return new Promise((resolve) => {
      const leave: Waiter<Result>["leave"] = (result) => {
        this.waiters.delete(waiter);
        resolve(result);
      };
      const waiter = { it, since: performance.now(), leave };
      this.waiters.add(waiter);
    });
  }
}
