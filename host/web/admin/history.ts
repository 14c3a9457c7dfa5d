// The last minutes of each function's counters. A step in which nothing ran takes no room.

import { BUCKETS, type Stats } from "../../dispatch/stats.ts";

/** Milliseconds. */
export const STEP = 2000;
export const STEPS = 150;

interface Counts {
  ok: number;
  failed: number;
  durations: number[];
}

interface Track {
  total: Counts;
  steps: (Counts & { step: number })[];
}

/** Attempts a second, and milliseconds. */
export interface Rates {
  rate: number;
  errors: number;
  p50?: number;
  p99?: number;
}

export class History {
  readonly #tracks = new WeakMap<Stats, Track>();
  #step = 0;

  /** To be called once in each `STEP`. */
  sample(all: Iterable<Stats>): void {
    const step = ++this.#step;
    for (const stats of all) {
      const { ok } = stats.attempts;
      const failed = sum(Object.values(stats.fates));
      const { total: before, steps = [] } = this.#tracks.get(stats) ?? {};
      if (steps[0]?.step <= step - STEPS) steps.shift();
      if (ok + failed === (before ? before.ok + before.failed : 0)) continue;
      steps.push({
        step,
        ok: ok - (before?.ok ?? 0),
        failed: failed - (before?.failed ?? 0),
        durations: stats.durations.map((count, index) => count - (before?.durations[index] ?? 0)),
      });
      this.#tracks.set(stats, { steps, total: { ok, failed, durations: [...stats.durations] } });
    }
  }

  /** The figures of `count` periods of `width` steps each, ending now. */
  series(stats: Stats, count: number, width: number): Rates[] {
    const periods: Counts[][] = Array.from({ length: count }, () => []);
    for (const counts of this.#tracks.get(stats)?.steps ?? []) {
      periods[count - 1 - Math.floor((this.#step - counts.step) / width)]?.push(counts);
    }
    // A host that has just started has not had a whole period.
    const seconds = Math.max(1, Math.min(width, this.#step)) * STEP / 1000;
    return periods.map((steps) => {
      if (steps.length === 0) return { rate: 0, errors: 0 };
      const durations = steps[0].durations.map((_, at) => sum(steps.map((s) => s.durations[at])));
      return {
        rate: sum(durations) / seconds,
        errors: sum(steps.map(({ failed }) => failed)) / seconds,
        p50: quantile(durations, 0.5),
        p99: quantile(durations, 0.99),
      };
    });
  }
}

/** Interpolates within the bucket, as Prometheus does. */
function quantile(counts: number[], share: number): number {
  let rank = share * sum(counts);
  for (const [index, upper] of BUCKETS.entries()) {
    const lower = BUCKETS[index - 1] ?? 0;
    if (rank <= counts[index]) return lower + (upper - lower) * rank / counts[index];
    rank -= counts[index];
  }
  return BUCKETS.at(-1)!;
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
