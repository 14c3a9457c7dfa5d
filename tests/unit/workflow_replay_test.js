// Random workflows, whose passes are cut at random points.

import assert from "node:assert/strict";
import { setImmediate as nextTurn } from "node:timers/promises";
import * as fc from "fast-check";
import { PermanentError, RetryError } from "../../host/api/errors.ts";
import { CUT, Simulation } from "../support/simulated_workflow.js";

const EVENTS = ["a", "b"];

const { program } = fc.letrec((tie) => {
  const several = (kind) =>
    fc.record({
      kind: fc.constant(kind),
      parts: fc.array(tie("program"), { minLength: 2, maxLength: 3 }),
    });
  const name = fc.constantFrom("x", "y");
  return {
    program: fc.oneof(
      { maxDepth: 3, depthSize: "large" },
      fc.oneof(
        {
          weight: 3,
          arbitrary: fc.record({
            kind: fc.constant("step"),
            name,
            failures: fc.constantFrom(0, 0, 0, 0, 1, 2, 9),
            turns: fc.nat(3),
          }),
        },
        fc.record({ kind: fc.constant("sleep"), name, ms: fc.nat(900) }),
        fc.record({ kind: fc.constant("wait"), name: fc.constantFrom(...EVENTS), ms: fc.nat(900) }),
      ),
      ...["sequence", "all", "race"].map(several),
    ),
  };
});

const events = fc.array(fc.tuple(fc.constantFrom(...EVENTS), fc.nat(1500)), { maxLength: 5 });
const cuts = fc.array(fc.tuple(fc.nat(12), fc.boolean()), { minLength: 1, maxLength: 6 });

/** The workflow that `program` describes. `passes` gets, for each pass, what its code saw, in order. */
function compile(program, { passes, undone }, slow) {
  return (_, ctx) => {
    const seen = passes[passes.push([]) - 1];
    const run = (node, path) => {
      const saw = (value) => (seen.push([path, value]), value);
      const parts = () => node.parts.map((part, at) => run(part, `${path}.${at}`));
      switch (node.kind) {
        case "step":
          return ctx.step(node.name, async ({ attempt }) => {
            for (let turn = 0; slow && turn < node.turns; turn++) await nextTurn();
            if (node.failures === 9) throw new PermanentError(path);
            if (attempt <= node.failures) throw new RetryError("Not yet", { after: 100 });
            return path;
          }, { undo: (path) => void undone.push(path) }).then(saw);
        case "sleep":
          return ctx.sleep(node.name, node.ms).then(() => saw(path));
        case "wait":
          return ctx.waitFor(node.name, { timeout: node.ms }).then((event) =>
            saw(event?.value ?? path)
          );
        case "sequence":
          return node.parts.reduce(
            (before, part, at) =>
              before.then(async (all) => [...all, await run(part, `${path}.${at}`)]),
            Promise.resolve([]),
          );
        default:
          return Promise[node.kind](parts());
      }
    };
    return run(program, "p");
  };
}

/** Runs one run to its end. Each of `cuts` kills a pass at a sync, before or after its write. */
async function play(program, events, cuts, slow = false) {
  const trace = { passes: [], undone: [] };
  await using flow = new Simulation(compile(program, trace, slow));
  let syncs = 0;
  /** The result of each step that has been recorded, in order. */
  const recorded = new Map();
  flow.sync = async (params, next) => {
    const [, afterWrite] = cuts.find(([at]) => at === syncs) ?? [];
    syncs++;
    if (afterWrite === false) throw CUT;
    const synced = await next(params);
    for (const { kind, operation, content } of params.entries) {
      if (kind !== "done" || !operation.startsWith("step")) continue;
      assert.ok(!recorded.has(operation), `${operation} was recorded twice`);
      recorded.set(operation, JSON.parse(new TextDecoder().decode(content.body)));
    }
    if (afterWrite) throw CUT;
    return synced;
  };
  for (const [n, [name, after]] of events.entries()) flow.notify(name, `event ${n}`, after - 100);
  const { end } = await flow.advance(3_600_000);
  assert.deepEqual(flow.failures, []);
  assert.ok(end, "The run has been left waiting");
  const result = end.failure?.message ?? new TextDecoder().decode(end.content.body);
  return { ...trace, state: end.state, result, done: [...recorded.values()] };
}

Deno.test("a run that is cut at any points gets the result of an uncut run", async () => {
  const states = new Set();
  await fc.assert(
    fc.asyncProperty(program, events, cuts, async (program, events, cuts) => {
      const [uncut, cut] = [await play(program, events, []), await play(program, events, cuts)];
      const hasFailed = uncut.state === "failed";
      // A run that fails goes on with a step whose attempt was cut, so that it can undo it.
      const done = hasFailed ? cut.done.slice(0, uncut.done.length) : cut.done;
      assert.deepEqual([cut.state, cut.result, done], [uncut.state, uncut.result, uncut.done]);
      assert.deepEqual([...new Set(cut.undone)], hasFailed ? cut.done.toReversed() : []);
      assert.deepEqual(uncut.undone, hasFailed ? uncut.done.toReversed() : []);
      states.add(uncut.state);
    }),
    { seed: 17, numRuns: 300 },
  );
  assert.deepEqual([...states].sort(), ["done", "failed"]);
});

Deno.test("each pass sees what the passes before it saw, whatever order steps end in", async () => {
  await fc.assert(
    fc.asyncProperty(program, events, cuts, async (program, events, cuts) => {
      const { passes, state, done, undone } = await play(program, events, cuts, true);
      // A pass that was cut before its write may have seen an event or a timer that it never saved.
      const saved = cuts.every(([, afterWrite]) => afterWrite);
      const longest = passes.reduce((a, b) => b.length > a.length ? b : a);
      for (const seen of saved ? passes : []) assert.deepEqual(seen, longest.slice(0, seen.length));
      assert.deepEqual([...new Set(undone)], state === "failed" ? done.toReversed() : []);
    }),
    { seed: 18, numRuns: 200 },
  );
});

Deno.test("the loser of a race takes no event", async () => {
  const wait = (name, ms) => ({ kind: "wait", name, ms });
  const race = { kind: "race", parts: [wait("a", 900), { kind: "all", parts: [wait("b", 900)] }] };
  const parts = [race, { kind: "sleep", name: "x", ms: 300 }, wait("b", 900)];
  const { result } = await play({ kind: "sequence", parts }, [["a", 200], ["b", 300]], []);
  assert.deepEqual(JSON.parse(result), ["event 0", "p.1", "event 1"]);
});
