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

export function times(count, make) {
  return Promise.all(Array.from({ length: count }, (_, index) => make(index)));
}
