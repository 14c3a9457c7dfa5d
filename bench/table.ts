import { withCheckout } from "./contenders.ts";
import type { Driver } from "./driver.ts";

/** One comparison. Its first entry is what the others are measured against, and its second is Warren. */
export interface Row {
  /** What `--only` calls it. */
  key: string;
  title: string;
  unit: string;
  entries: [name: string, measure: (driver: Driver) => Promise<number>][];
  /** For a measurement that takes long and varies little. */
  maxRounds?: number;
}

/** The row's measurement of Warren, made with the host of `checkout` and with this one's. */
export function against(checkout: string, row: Row): Row {
  const [name, own] = row.entries[1] ?? row.entries[0];
  const other = (driver: Driver): Promise<number> => withCheckout(checkout, () => own(driver));
  return { ...row, entries: [[`${name}, other checkout`, other], [name, own]] };
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[sorted.length >> 1] + sorted[(sorted.length - 1) >> 1]) / 2;
}

/** Measures the entries in turn, starting with another each round, and returns Markdown rows. */
export async function measure(row: Row, driver: Driver, rounds: number): Promise<string[]> {
  const { entries, title, unit, maxRounds = Infinity } = row;
  const figures: number[][] = entries.map(() => []);
  for (let round = 0; round < Math.min(rounds, maxRounds); round++) {
    for (const turn of entries.keys()) {
      const index = (turn + round) % entries.length;
      figures[index].push(await entries[index][1](driver));
    }
  }
  return entries.map(([name], index) => {
    // Within a round, so that a slow minute on the machine affects both sides.
    const ratios = figures[index].map((figure, round) => figure / figures[0][round]);
    const [middle, least, most] = [median(ratios), Math.min(...ratios), Math.max(...ratios)]
      .map((ratio) => ratio.toFixed(2));
    const figure = median(figures[index]).toLocaleString("en", { maximumSignificantDigits: 3 });
    const ratio = index === 0 ? "" : `${middle}x (${least} to ${most})`;
    return `| ${index === 0 ? title : ""} | ${name} | ${figure} ${unit} | ${ratio} |`;
  });
}
