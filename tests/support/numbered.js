// Messages whose ids end in a number, such as "orders slow 7".

import { times } from "./function_source.js";
import { until } from "./wait.js";

export const upTo = (count) => [...Array(count).keys()];

export const numberOf = ({ id }) => Number(id.split(" ").at(-1));

/** The files of a project, from each function's name and text. */
export function functions(sources) {
  const entries = Object.entries(sources);
  return Object.fromEntries(entries.map(([name, text]) => [`functions/${name}.js`, text]));
}

/** Sends persistent events with the ids "<prefix> 0", "<prefix> 1" and so on, in that order. */
export function sendNumbered(peer, queue, count, prefix = queue) {
  return times(count, (n) => peer.send(queue, { id: `${prefix} ${n}` }, { persistent: true }));
}

/** Waits until `list()` has something with each number below `count`. */
export function allOf(what, count, list) {
  const missing = () => new Set(upTo(count)).difference(new Set(list().map(numberOf))).size;
  return until(() => `${missing()} of the ${count} of ${what}`, () => missing() === 0);
}
