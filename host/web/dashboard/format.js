// @ts-check

const NONE = "–";
const exact = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

/** @param {number} [amount] */
export function count(amount) {
  return amount === undefined ? NONE : (amount < 1e5 ? exact : compact).format(amount);
}

/** @param {number} amount @param {string} noun */
export function counted(amount, noun) {
  return `${exact.format(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {number} [perSecond] */
export function rate(perSecond) {
  return perSecond === undefined
    ? NONE
    : `${(perSecond < 10 ? rough : compact).format(perSecond)}/s`;
}

/** @param {{ rate: number, errors: number }} figures */
export function errorShare({ rate, errors }) {
  return rate === 0 ? NONE : `${rough.format(100 * errors / rate)}%`;
}

/** @param {number} [ms] */
export function duration(ms) {
  if (ms === undefined) return NONE;
  return ms < 995 ? `${rough.format(ms)} ms` : `${rough.format(ms / 1000)} s`;
}

/**
 * With the date, unless it is today.
 * @param {number | string} [moment]
 */
export function clock(moment = NaN) {
  const date = new Date(moment);
  if (Number.isNaN(date.getTime())) return NONE;
  const time = date.toTimeString().slice(0, 8);
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString("en", { month: "short", day: "numeric" })} ${time}`;
}

/** @param {number} ms */
export function ago(ms) {
  if (ms < 5000) return "just now";
  return ms < 60_000 ? `${Math.floor(ms / 1000)} s ago` : `${Math.floor(ms / 60_000)} min ago`;
}

/**
 * The first place in the project's own code that a stack names.
 * @param {string} [stack]
 */
export function placeIn(stack = "") {
  const frames = stack.split("\n").filter((line) => /^\s+at /.test(line));
  const own = frames.find((line) =>
    !/node_modules|\/npm\/|ext:|node:/.test(line) && /:\d/.test(line)
  );
  return /([^/\s(]+\/)?[^/\s(]+:\d+(?=:\d+\)?$)/.exec(own ?? "")?.[0];
}

/** @param {string} name @param {string} [tab] */
export function linkTo(name, tab = "") {
  return `#/function/${encodeURIComponent(name)}${tab && `/${tab}`}`;
}
