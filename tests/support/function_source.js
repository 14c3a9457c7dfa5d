/** Holds the thread for `ms`, and waits without holding it. In scope in every `source`. */
const HELPERS = `
  const spin = (ms) => { for (const end = performance.now() + ms; performance.now() < end;); };
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));`;

/** The text of a function's file. `top` is its top-level code. */
export function source(handler, config = {}, top = "") {
  return `${HELPERS}
    ${top}
    export const config = ${JSON.stringify(config)};
    export default ${handler};`;
}

/** Runs steps side by side, and reports each under its own name. */
export async function together(t, steps) {
  const runs = Object.entries(steps).map(([name, step]) => [name, step()]);
  await Promise.allSettled(runs.map(([, run]) => run));
  for (const [name, run] of runs) await t.step(name, () => run);
}

export function times(count, make) {
  return Promise.all(Array.from({ length: count }, (_, index) => make(index)));
}
