/** A worker is saturated above this load. */
const SATURATED = 0.65;

/** One worker fewer must leave the rest below this load, or the pool would grow again at once. */
const LOAD_AFTER_SHRINK = 0.4;

/** Whether another worker would get work done sooner. `calls` counts those that wait too. */
export function shouldGrow(loads: readonly number[], calls: number, cores: number): boolean {
  return loads.length < Math.min(cores, calls) && loads.every((load) => load > SATURATED);
}

/** A backlog with this many milliseconds of computing for each worker outlasts another's start. */
const FAR_BEHIND = 80;

/** As `shouldGrow`, but without waiting for the loads to rise. `costs` are those of one call. */
export function isFarBehind(costs: readonly number[], unstarted: number, cores: number): boolean {
  return costs.length < cores &&
    costs.every((cost) => cost * unstarted > FAR_BEHIND * costs.length);
}

export function couldShrink(loads: readonly number[]): boolean {
  return loads.reduce((sum, load) => sum + load, 0) < (loads.length - 1) * LOAD_AFTER_SHRINK;
}

/**
 * Whether more calls wait than there are slots to refill from the broker, so that those calls would
 * outlast the refill. A result that is settled at once then only adds a message to them, and wakes
 * the broker and the caller for it alone. `unfinished` counts the `waiting` calls too.
 */
export function hasBacklog(waiting: number, unfinished: number, concurrency: number): boolean {
  return waiting > Math.max(1, concurrency - unfinished);
}

/** Another worker is worth starting only if this much of a core is free for it. */
const SPARE = 0.5;

/** The host's cores, which all of its functions' workers share. */
export class CoreBudget {
  /** Each gives how many cores its workers keep busy, and counts one for a worker that starts. */
  readonly users: Set<{ readonly demand: number }> = new Set();

  constructor(readonly cores: number) {}

  /** Only growth asks. A function's first worker always starts. */
  get hasSpare(): boolean {
    return [...this.users].reduce((sum, { demand }) => sum + demand, 0) <= this.cores - SPARE;
  }
}
