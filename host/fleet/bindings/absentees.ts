// Hosts that neither answer nor have said goodbye. Such a host may only be disconnected, and would
// lose messages if its bindings were removed meanwhile.

/** How long such a host is waited for, in milliseconds. */
export const GRACE = 60_000;

export class Absentees {
  /** When each was first missed. */
  readonly #since = new Map<string, number>();

  /** `known` are the hosts that should be running, and `present` those that are heard. */
  update(known: ReadonlySet<string>, present: ReadonlySet<string>, now = performance.now()): void {
    for (const name of this.#since.keys()) {
      if (present.has(name) || (!known.has(name) && this.isGivenUp(name, now))) this.forget(name);
    }
    for (const name of known.difference(present)) {
      this.#since.set(name, this.#since.get(name) ?? now);
    }
  }

  forget(name: string): void {
    this.#since.delete(name);
  }

  /** Call after a time in which this host could not have heard them. */
  restartGrace(now = performance.now()): void {
    for (const name of this.#since.keys()) this.#since.set(name, now);
  }

  isGivenUp(name: string, now = performance.now()): boolean {
    return now - (this.#since.get(name) ?? now) >= GRACE;
  }

  anyAwaited(now = performance.now()): boolean {
    return this.#since.keys().some((name) => !this.isGivenUp(name, now));
  }
}
