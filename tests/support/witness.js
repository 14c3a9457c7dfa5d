import { until } from "./wait.js";

/**
 * A server that functions report to as they run. It sees the calls of all hosts in one order, even
 * of a host that is killed, and it can keep a call running for as long as a test likes.
 */
export function witness() {
  const runs = [];
  const gates = new Map();
  let clock = 0;
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const report = await request.json().catch(() => undefined);
    if (!report) return new Response();
    const run = { ...report, began: ++clock, ended: Infinity };
    runs.push(run);
    const gate = gates.get(run.id)?.shift();
    const verdict = await gate?.promise;
    run.ended = ++clock;
    return new Response(verdict);
  });
  const held = [];
  const of = (id) => runs.filter((run) => id instanceof RegExp ? id.test(run.id) : run.id === id);
  return {
    /** Each run whose id is, or matches, `id`: `{ id, attempt, host, at, began, ended }`. */
    of,
    /** Waits for the `count`th such run to begin. */
    saw: (id, count = 1) =>
      until(() => `run ${count} of ${id}; there are ${of(id).length}`, () => of(id)[count - 1]),
    /** Holds the next unheld run of `id`. The result lets it go on, "throw" or "crash". */
    hold(id) {
      const gate = Promise.withResolvers();
      gates.set(id, [...gates.get(id) ?? [], gate]);
      held.push(gate);
      return gate.resolve;
    },
    /** The text of a function's file. `config` is code, and `handler` may call `report`. */
    source: (config, handler = "({ id }, ctx) => report(id, ctx)") => `
      async function report(id, { attempt }, more) {
        const body = JSON.stringify({ id, attempt, host: Deno.ppid, at: Date.now(), ...more });
        const answer = await fetch("http://127.0.0.1:${server.addr.port}", { method: "POST", body });
        const verdict = await answer.text();
        if (verdict === "throw") throw new Error("Told to");
        if (verdict === "crash") Deno.exit(1);
        return crypto.randomUUID();
      }
      export const config = ${config};
      export default ${handler};`,
    async [Symbol.asyncDispose]() {
      for (const { resolve } of held) resolve();
      await server.shutdown();
    },
  };
}
