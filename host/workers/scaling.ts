/** A worker is saturated above this load. */
const SATURATED = 0.65;

/** One worker fewer must leave the rest below this load, or the pool would grow again at once. */
const LOAD_AFTER_SHRINK = 0.4;

/** Whether another worker would get work done sooner. `calls` counts those that wait too. */
export function shouldGrow(loads: readonly number[], calls: number, cores: number): boolean {
  return loads.length < Math.min(cores, calls) && loads.every((load) => load > SATURATED);
}

export function couldShrink(loads: readonly number[]): boolean {
  return loads.reduce((sum, load) => sum + load, 0) < (loads.length - 1) * LOAD_AFTER_SHRINK;
}
