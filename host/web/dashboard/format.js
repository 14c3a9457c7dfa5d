// @ts-check

export const NONE = "–";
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

/** @param {{ rate: number, errors: number }} [rates] */
export function errorShare({ rate, errors } = { rate: 0, errors: 0 }) {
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
  if (ms >= 7_200_000) return `${uptime(ms)} ago`;
  return ms < 60_000 ? `${Math.floor(ms / 1000)} s ago` : `${Math.floor(ms / 60_000)} min ago`;
}

/** @param {number} ms */
export function uptime(ms) {
  /** @type {[string, number][]} */
  const units = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000]];
  const [unit, size] = units.find(([, size]) => ms >= 2 * size) ?? ["s", 1000];
  return `${Math.floor(ms / size)} ${unit}`;
}

/**
 * A host's name ends in twelve hex digits, of which four are enough to tell it from its neighbours.
 * @param {string} name
 */
export function shortHost(name) {
  return name.replace(/(\.[\da-f]{4})[\da-f]{8}$/, "$1");
}

/**
 * An error's text for one line. That is its first line, unless it only opens what follows.
 * @param {string} text
 */
export function gist(text) {
  const [first] = text.trim().split("\n");
  if (!/[[{(:]\s*$/.test(first)) return first;
  // A Zod error's message is its issues as indented JSON, which may have been cut short.
  const issues = [...text.matchAll(/"path": \[([^\]]*)\],\s*"message": "(.*)"/g)].map((
    [, path, message],
  ) =>
    `${path.replace(/[\s"]/g, "").replaceAll(",", ".") || "value"}: ${
      message.replaceAll('\\"', '"')
    }`
  );
  return issues.length > 0
    ? first.replace(/\[\s*$/, "") + issues.join("; ")
    : text.replace(/\s+/g, " ");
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

/** @param {string} name @param {string} [filter] @param {string} [id] */
export function linkToRuns(name, filter = "", id = "") {
  return `#/runs/${[name, filter, id].map(encodeURIComponent).join("/")}`.replace(/\/+$/, "");
}

/** @param {import("../../workflow/view.ts").Named} operation */
export function stepName({ name, count }) {
  return count > 1 ? `${name} #${count}` : name;
}

/** @param {import("../../workflow/view.ts").Named} operation */
export function stepLabel(operation) {
  return `${operation.type} ${stepName(operation)}`;
}
