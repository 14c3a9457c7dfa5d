// Workers read durations too, and a CommonJS package such as `ms` would cost each of them 4 MB.

/** Milliseconds, or text such as "250ms", "30s", "5m", "12h", "7d". */
export type Duration = number | string;

/** Bytes, or text such as "512KB", "16MB", "1GB". 1 MB is 2^20 bytes. */
export type Size = number | string;

type Units = ReadonlyMap<string, number>;

const TIME: Units = new Map([["ms", 1], ["s", 1e3], ["m", 6e4], ["h", 36e5], ["d", 864e5]]);
const SPACE: Units = new Map([["B", 1], ["KB", 2 ** 10], ["MB", 2 ** 20], ["GB", 2 ** 30]]);

/** The longest that a message may be delayed: ten years. */
export const MAX_DELAY = 3653 * 864e5;

export const DURATION_RULE =
  'milliseconds or text such as "250ms", "30s", "5m" (minutes), "12h", "7d"';
export const SIZE_RULE = 'bytes or text such as "512KB", "16MB", "1GB"';

/** Milliseconds, or undefined if `value` is no duration. "6M" is none: it may mean months. */
export function parseDuration(value: unknown): number | undefined {
  if (typeof value === "string" && /M\s*$/.test(value)) return undefined;
  return parse(typeof value === "string" ? value.toLowerCase() : value, TIME);
}

/** Bytes, or undefined if `value` is no size. */
export function parseSize(value: unknown): number | undefined {
  return parse(typeof value === "string" ? value.toUpperCase() : value, SPACE);
}

/** The milliseconds of an option that must be a duration of at most ten years. */
export function requireDuration(option: string, value: unknown): number {
  const milliseconds = parseDuration(value);
  if (milliseconds !== undefined && milliseconds <= MAX_DELAY) return milliseconds;
  const shown = typeof value === "string" ? JSON.stringify(value) : String(value);
  throw new RangeError(`${option} must be ${DURATION_RULE}, up to ten years; got ${shown}`);
}

export function formatDuration(milliseconds: number): string {
  return format(milliseconds, TIME);
}

export function formatSize(bytes: number): string {
  return format(bytes, SPACE);
}

function parse(value: unknown, units: Units): number | undefined {
  let amount = typeof value === "number" ? value : NaN;
  if (typeof value === "string") {
    const match = /^(\d+(?:\.\d+)?) *([a-z]+)$/i.exec(value.trim());
    if (match) amount = Number(match[1]) * (units.get(match[2]) ?? NaN);
  }
  return Number.isFinite(amount) && amount >= 0 ? Math.round(amount) : undefined;
}

function format(amount: number, units: Units): string {
  const all = [...units];
  const [unit, scale] = all.findLast(([, scale]) => amount >= scale) ?? all[0];
  return `${Number((amount / scale).toFixed(2))}${unit}`;
}
