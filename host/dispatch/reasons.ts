/** Why a function takes no messages from its queue. */
export type Reason = "paused" | "throttled" | "no_worker" | "stopping" | "stopped";

/** A function consumes while this set is empty. Each owner adds and removes only its own reason. */
export class Reasons {
  readonly #causes = new Map<Reason, string>();
  readonly #onChange: () => void;
  readonly #prefetch = { throttled: Infinity, tripped: Infinity };

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** A cap on the prefetch from the rate limit or the breaker. `Infinity` if there is none. */
  get prefetch(): number {
    return Math.min(this.#prefetch.throttled, this.#prefetch.tripped);
  }

  /** `Infinity` lifts `owner`'s limit. */
  limitPrefetch(owner: "throttled" | "tripped", most: number): void {
    if (most === this.#prefetch[owner]) return;
    this.#prefetch[owner] = most;
    this.#onChange();
  }

  get isEmpty(): boolean {
    return this.#causes.size === 0;
  }

  /** Whether the set has no reason outside `allowed`. True if it is empty. */
  hasOnly(...allowed: Reason[]): boolean {
    return this.#causes.keys().every((reason) => allowed.includes(reason));
  }

  has(reason: Reason): boolean {
    return this.#causes.has(reason);
  }

  causeOf(reason: Reason): string | undefined {
    return this.#causes.get(reason);
  }

  add(reason: Reason, cause: string = ""): void {
    this.#causes.set(reason, cause);
    this.#onChange();
  }

  remove(reason: Reason): void {
    if (this.#causes.delete(reason)) this.#onChange();
  }
}
