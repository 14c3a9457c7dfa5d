// The last minutes of each function's counters. A step in which nothing ran takes no room.

import { BUCKETS, type Stats } from "../../dispatch/stats.ts";

/** Counters are sampled every `STEP` milliseconds, and `STEPS` samples are kept. */
export const STEP = 2000;
export const STEPS = 150;

interface Counts {
  ok: number;
  failed: number;
  durations: number[];
}

/** One function's counters at the last sample, and how much they rose in each step. */
interface Track {
  total: Counts;
  steps: (Counts & { step: number })[];
}

/** One host's attempts in a span of time, in a form that can be added to another's. */
export interface Period {
  /** Attempts a second, and those of them that failed. */
  rate: number;
  errors: number;
  /** Attempts by their index in `BUCKETS`, without the empty ones. */
  durations: Record<number, number>;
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

  /** `count` periods of `width` steps each, ending now. One in which nothing ran is null. */
  periods(stats: Stats, count: number, width: number): (Period | null)[] {
    const periods: Counts[][] = Array.from({ length: count }, () => []);
    for (const counts of this.#tracks.get(stats)?.steps ?? []) {
      periods[count - 1 - Math.floor((this.#step - counts.step) / width)]?.push(counts);
    }
    // A host that has just started has not had a whole period.
    const seconds = Math.max(1, Math.min(width, this.#step)) * STEP / 1000;
    return periods.map((steps) => {
      if (steps.length === 0) return null;
      const durations = totalDurations(steps);
      return {
        rate: sum(durations) / seconds,
        errors: sum(steps.map(({ failed }) => failed)) / seconds,
        durations: Object.fromEntries(durations.entries().filter(([, count]) => count > 0)),
      };
    });
  }
}

/** The rates of one period on several hosts. Percentiles come from their histograms, added up. */
export function ratesOf(ofHosts: (Period | null)[]): Rates {
  const periods = ofHosts.filter((period) => !!period);
  if (periods.length === 0) return { rate: 0, errors: 0 };
  const durations = totalDurations(periods);
  return {
    rate: sum(periods.map(({ rate }) => rate)),
    errors: sum(periods.map(({ errors }) => errors)),
    p50: quantile(durations, 0.5),
    p99: quantile(durations, 0.99),
  };
}

function totalDurations(all: Pick<Period, "durations">[]): number[] {
  return Array.from(
    { length: BUCKETS.length + 1 },
    (_, bucket) => sum(all.map(({ durations }) => durations[bucket] ?? 0)),
  );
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

export function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
