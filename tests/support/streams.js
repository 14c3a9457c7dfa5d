/**
 * The text of a function that runs its input, or the query's `code`, as the body of an async
 * generator. That code has `report` of witness.js, `ctx`, `sleep` and what "warren" exports.
 */
export function generatorFile(seen, config) {
  const handler = `(input, ctx) => eval("(async function* () {" + (input.code ?? input) + "})()")`;
  return `import { PermanentError, reply } from "warren";
    const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
    ${seen.source(JSON.stringify(config), handler)}`;
}

/** Code that yields 1, and then waits until it is aborted. It reports `id` from its `finally`. */
export function untilAborted(id) {
  return `try {
    yield 1;
    await new Promise((resolve) => ctx.signal.aborted ? resolve() : ctx.signal.onabort = resolve);
    yield 2;
  } finally {
    await report("${id}", ctx, { aborted: ctx.signal.aborted });
  }`;
}

/** All that `iterable` gives, and the error that ends it, if one does. */
export async function drain(iterable) {
  const values = [];
  try {
    for await (const value of iterable) values.push(value);
    return { values };
  } catch (error) {
    return { values, error };
  }
}
