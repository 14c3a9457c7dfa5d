import { withCheckout } from "./contenders.ts";
import type { Driver } from "./driver.ts";
import { watchSteal } from "./processes.ts";

/** `costs`: the microseconds of processor time for each message, of the contender and the broker. */
type Measured = number | { figure: number; costs: number[] };

/** A round is repeated, a few times at most, if a hypervisor took more of the time than this. */
const MAX_STEAL = 0.05;
const MAX_REPEATS = 3;

/** One comparison. Its first entry is what the others are measured against, and its second is Warren. */
export interface Row {
  /** What `--only` calls it. */
  key: string;
  title: string;
  unit: string;
  entries: [name: string, measure: (driver: Driver) => Promise<Measured>][];
  /** For a measurement that takes long and varies little. */
  maxRounds?: number;
}

/** The row's measurement of Warren, made with the host of `checkout` and with this one's. */
export function against(checkout: string, row: Row): Row {
  const [name, own] = row.entries[1] ?? row.entries[0];
  const other = (driver: Driver): Promise<Measured> => withCheckout(checkout, () => own(driver));
  return { ...row, entries: [[`${name}, other checkout`, other], [name, own]] };
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[sorted.length >> 1] + sorted[(sorted.length - 1) >> 1]) / 2;
}

/** Measures the entries in turn, starting with another each round, and returns Markdown rows. */
export async function measure(row: Row, driver: Driver, rounds: number): Promise<string[]> {
  const { entries, title, unit, maxRounds = Infinity } = row;
  const results: Exclude<Measured, number>[][] = entries.map(() => []);
  for (let round = 0, repeats = 0; round < Math.min(rounds, maxRounds); round++) {
    const stolen = watchSteal();
    for (const turn of entries.keys()) {
      const index = (turn + round) % entries.length;
      const result = await entries[index][1](driver);
      results[index][round] = typeof result === "number" ? { figure: result, costs: [] } : result;
    }
    if (stolen() > MAX_STEAL && repeats++ < MAX_REPEATS) round--;
  }
  const figures = results.map((all) => all.map(({ figure }) => figure));
  return entries.map(([name], index) => {
    // Within a round, so that a slow minute on the machine affects both sides.
    const ratios = figures[index].map((figure, round) => figure / figures[0][round]);
    const [middle, least, most] = [median(ratios), Math.min(...ratios), Math.max(...ratios)]
      .map((ratio) => ratio.toFixed(2));
    const ratio = index === 0 ? "" : `${middle}x (${least} to ${most})`;
    const costs = results[index][0].costs
      .map((_, part) => shown(results[index].map(({ costs }) => costs[part])));
    const cells = [index === 0 ? title : "", name, `${shown(figures[index])} ${unit}`, ratio];
    return `| ${[...cells, costs.join(" + ")].join(" | ")} |`;
  });
}

function shown(values: number[]): string {
  return median(values).toLocaleString("en", { maximumSignificantDigits: 3 });
}
