// Compares one run's journal with what was seen outside it.

import { orderOf } from "./messages.js";

/** The steps that have an undo, in the order in which they are undone. */
const UNDOABLE = ["charge", "reserve"];

/**
 * What is wrong with the order `n`. `recorded` lists the steps and undos that its journal has as
 * ended: `{ name, at, token }`. `executions` is what the witness saw, and `charges` the amounts that
 * the database holds.
 */
export function* faultsOf(n, { state, failedUndos, recorded, executions, charges, ...arrived }) {
  const order = orderOf(n);
  const isDone = order.state === "done";
  const named = (name) => executions.filter((execution) => execution.name === name);
  const entryOf = (name) => recorded.find((entry) => entry.name === name);

  if (state !== order.state) yield `is ${state}, not ${order.state}`;
  if (failedUndos) yield `has ${failedUndos} failed undos`;
  if (!arrived.reserved) yield "has lost its step's publication";
  if (arrived.surveyed !== isDone) yield isDone ? "has lost its survey" : "has sent a survey";

  for (const { name, at, token } of recorded) {
    const late = named(name).find((execution) => execution.at > at);
    if (late) yield `ran its ${name} again, ${late.at - at} ms after it was recorded`;
    if (new Set(named(name).map(({ key }) => key)).size > 1) yield `changed the key of its ${name}`;
    if (token && !named(name).some((execution) => execution.token === token)) {
      yield `has a result of its ${name} that no execution gave`;
    }
  }

  for (const name of isDone ? ["reserve", "charge", "ship"] : ["reserve"]) {
    if (!entryOf(`step ${name}`)?.token) yield `has not recorded its step ${name}`;
  }
  let undone = -Infinity;
  for (const name of UNDOABLE) {
    const [step, undos] = [entryOf(`step ${name}`), named(`undo ${name}`)];
    if (isDone || !step?.token) {
      if (undos.length > 0) yield `has undone its step ${name} without cause`;
    } else if (!undos.some(({ undoes, fails }) => undoes === step.token && !fails)) {
      yield `has not undone its step ${name}`;
    } else if (undos[0].at < undone) yield `has undone its step ${name} out of turn`;
    undone = undos.at(-1)?.at ?? undone;
  }

  // A charge that committed counts even if the journal never heard of it.
  const wasCharged = charges.length > 0 || entryOf("step charge")?.token;
  const due = isDone ? [order.cents] : wasCharged ? [order.cents, -order.cents] : [];
  if (`${charges.toSorted((a, b) => b - a)}` !== `${due}`) {
    yield `has the charges [${charges}], not [${due}]`;
  }
}
