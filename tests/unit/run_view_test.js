// How a run's entries are read for people, and how its runs are listed and counted.

import assert from "node:assert/strict";
import { describeRun, LIST_HEADER, listLine } from "../../host/cli/runs/text.ts";
import { errorReply } from "../../host/message/repeat.ts";
import { entryOf, replyKey } from "../../host/message/workflow/entry.ts";
import { SqliteStore } from "../../host/store/sqlite/store.ts";
import { runPageOf } from "../../host/web/admin/runs/page.ts";
import { listRuns, tallyRuns } from "../../host/workflow/browse.ts";
import { Draft } from "../../host/workflow/run.ts";
import { decoded, timelineOf, viewOf } from "../../host/workflow/view.ts";

const json = (value) => ({
  properties: { contentType: "application/json" },
  body: new TextEncoder().encode(JSON.stringify(value)),
});
const failure = (message) => ({ code: "failed", message, permanent: false, public: false });
const done = (operation, value) =>
  entryOf({ kind: "done", operation, undo: true }, { content: json(value) });
const began = (operation, more) => entryOf({ kind: "began", operation, ...more });
const retry = (operation, attempt) =>
  entryOf({ kind: "retry", operation, attempt, until: 99, failure: failure(`try ${attempt - 1}`) });

/** The row and the entries of a run that has started and recorded `entries`. */
function runOf(state, entries, details = {}) {
  const draft = new Draft(undefined, false);
  draft.add(entryOf({ kind: "start" }, { content: json("input") }));
  for (const entry of entries) draft.add(entry);
  draft.row.state = state;
  Object.assign(draft.details, details);
  return [draft.toWrite()[0], draft.added];
}

const view = (...run) => viewOf("r", ...runOf(...run), decoded);
const states = ({ steps }) => steps.map(({ name, state }) => `${name} ${state}`);

Deno.test("a run's view tells open waits from those that lost a race or outlived the run", () => {
  const entries = [
    began("waitFor 1 lost"),
    began("sleep 1 nap", { until: 7 }),
    retry("step 1 s", 2),
  ];
  const waiting = view("waiting", entries, { waiting: ["sleep 1 nap", "step 1 s"] });
  assert.deepEqual(states(waiting), ["lost abandoned", "nap waiting", "s retrying"]);
  assert.deepEqual(waiting.steps.map(({ until }) => until), [undefined, 7, 99]);
  assert.deepEqual(states(view("done", entries)), [
    "lost abandoned",
    "nap abandoned",
    "s abandoned",
  ]);

  const many = Array.from({ length: 30 }, (_, n) => `invoke ${n + 1} part`);
  const gathering = view("waiting", many.map((id) => began(id)), { waiting: many.slice(0, 20) });
  assert.deepEqual([...new Set(states(gathering))], ["part waiting"]);
});

Deno.test("a run's view counts attempts, and takes an error reply as a failed invoke", () => {
  const tries = [2, 3, 4, 5, 6, 7, 8].map((attempt) => retry("step 1 s", attempt));
  assert.equal(view("running", tries).steps[0].attempts, 7);
  const { steps: [step, invoke] } = view("running", [
    ...tries,
    done("step 1 s", 5),
    began("invoke 1 i", { token: "t" }),
    entryOf({ kind: "reply" }, {
      key: replyKey("t"),
      content: errorReply("sold_out", "None left"),
    }),
    entryOf({ kind: "done", operation: "invoke 1 i", from: replyKey("t") }),
  ]);
  assert.partialDeepStrictEqual(step, { state: "done", attempts: 8, result: 5 });
  assert.deepEqual(
    step.failures.map(({ message }) => message),
    [3, 4, 5, 6, 7].map((n) => `try ${n}`),
  );
  assert.partialDeepStrictEqual(invoke, {
    state: "failed",
    error: { code: "sold_out", message: "None left" },
  });
});

Deno.test("a step that was tried again starts with its first attempt, not its first failure", () => {
  const failed = { ...retry("step 1 s", 2), since: 10, at: 40 };
  const [step] = view("running", [failed, { ...done("step 1 s", 1), since: 50, at: 60 }]).steps;
  assert.deepEqual([step.started, step.ended], [10, 60]);
  // An attempt that lost its worker has no recorded start.
  assert.equal(view("running", [{ ...failed, since: undefined }]).steps[0].started, 40);
});

Deno.test("no control or invisible character moves a column of warren runs", () => {
  for (const odd of "\t\r\v\b\x1b\x85\u200b\u200e\u2028\u202e\ufeff\u{e0001}") {
    const text = `a${odd}b`;
    const entries = [done(`step 1 ${text}`, 1), done("step 1 plain", 1)];
    const run = viewOf(text, ...runOf("running", entries), (content) => content);
    const timeline = describeRun(run, 100).split("\n").slice(-3);
    const list = [LIST_HEADER, listLine({ ...run, failedUndos: 1 })];
    // Each of these characters takes one column, so an index is a place on the screen.
    assert.match([...timeline, ...list].join(""), /^[ -~]+$/);
    assert.equal(new Set(timeline.map((line) => line.search(/STATE|done/))).size, 1);
    assert.equal(list[1].indexOf("1 undo"), list[0].indexOf("NOTE"));
  }
});

Deno.test("a run's view keeps what a retry has set aside, and nothing newer than its row", () => {
  const [row, entries] = runOf("running", [
    done("step 1 a", "first"),
    entryOf({ kind: "closing", state: "failed", failure: failure("no"), redo: [] }),
    done("undo 1 a", null),
    entryOf({ kind: "end", state: "failed", failure: failure("no") }),
    entryOf({ kind: "reopen" }),
    done("step 1 a", "second"),
  ]);
  const run = viewOf("r", row, [...entries, done("step 1 later", 1)], decoded);
  assert.deepEqual(timelineOf(run).map((line) => [line.type, line.name, line.superseded]), [
    ["step", "a", true],
    ["incident", "failure", undefined],
    ["undo", "a", true],
    ["incident", "retry", undefined],
    ["step", "a", undefined],
  ]);
  assert.deepEqual([run.error, run.steps[2].result], [undefined, "second"]);
});

Deno.test("a run of 20,000 steps with large values is shown in bounded parts", () => {
  const entries = Array.from({ length: 20_000 }, (_, n) => done(`step ${n + 1} s`, n));
  entries[5] = retry("step 6 s", 2);
  entries[19_999] = done("step 20000 s", "x".repeat(1e6));
  const run = viewOf("r", ...runOf("running", entries), (content) => content);
  const page = runPageOf(run, { onlyFailures: false });
  assert.partialDeepStrictEqual(page.timeline, { length: 20_000, page: 199, pages: 200 });
  assert.partialDeepStrictEqual(page.timeline.lines.at(-1), {
    number: 20_000,
    result: { form: "start of text", size: 1e6 + 2 },
  });
  assert.ok(JSON.stringify(page).length < 30_000);
  const failures = runPageOf(run, { onlyFailures: true }).timeline.lines;
  assert.deepEqual(failures.map(({ number }) => number), [6]);

  const text = describeRun(run, 100);
  assert.match(text, /first 19900 lines .* left out/);
  assert.match(text, /x… \(start of text; 1000002 bytes, all in --json\)/);
  assert.ok(text.length < 30_000);
});

Deno.test("failed undos are found and counted behind any number of newer runs", async () => {
  const store = new SqliteStore(":memory:");
  const { journal } = store;
  const put = (id, state, created, details) =>
    journal.write({ scope: "s", id }, { ...runOf(state, [], details)[0], created }, []);
  const now = Date.now();
  await Promise.all([
    put("stuck", "cancelled", 1, { failedUndos: 1, ended: 2 }),
    put("old", "failed", 2, { ended: 3 }),
    put("slow", "failed", 3, { ended: now }),
    put("quick", "failed", 4, { ended: now - 1 }),
    put("early event", "unstarted", 5),
    ...Array.from({ length: 1100 }, (_, n) => put(`c${n}`, "cancelled", 10, { ended: 11 })),
  ]);
  const ids = (query) => Array.fromAsync(listRuns(journal, "s", query), ({ id }) => id);
  assert.deepEqual(await ids({ filter: "undo_failed" }), ["stuck"]);
  assert.deepEqual(await ids({ filter: "failed", limit: 2 }), ["quick", "slow"]);
  assert.deepEqual([(await ids({})).length, new Set(await ids({})).size], [1104, 1104]);
  assert.partialDeepStrictEqual(await tallyRuns(journal, "s"), {
    counts: { running: 0, failed: 3, cancelled: 1101, undo_failed: 1 },
    failedLately: 2,
    lastFailed: { id: "slow" },
  });
  await store.close();
});
