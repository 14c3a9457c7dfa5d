// Finds, counts and reads a workflow's runs for people. Nothing here writes.

import type { Content } from "../message/message.ts";
import { decodeEntry } from "../message/workflow/entry.ts";
import type { Journal, Listing, RunKey } from "../store/journal.ts";
import { type RunSummary, type RunView, summaryOf, viewOf } from "./view.ts";

export const STATES = ["running", "waiting", "done", "failed", "cancelled"] as const;

/** "undo_failed" is no state: such a run is failed or cancelled. */
export const FILTERS = [...STATES, "undo_failed"] as const;
export type Filter = typeof FILTERS[number];

const UNWOUND = ["failed", "cancelled"];

/** How many rows are read at once. SQLite holds the host's thread for that long. */
const BATCH = 500;

/** A failure is recent for this many milliseconds. */
const DAY = 864e5;

export interface Tally {
  counts: Record<Filter, number>;
  /** How many of the failed runs have ended within a day, and the last of those. */
  failedLately: number;
  lastFailed?: RunSummary;
}

/** Newest first, up to `limit` of them. */
export async function* listRuns(
  journal: Journal,
  scope: string,
  { filter, after, limit = Infinity }: { filter?: Filter } & Partial<Omit<Listing, "states">>,
): AsyncGenerator<RunSummary> {
  const sifts = filter === "undo_failed";
  const states = sifts ? UNWOUND : filter ? [filter] : STATES;
  const batch = sifts ? BATCH : Math.min(BATCH, limit);
  for await (const run of scan(journal, scope, { states, after, limit: batch })) {
    if (sifts && run.failedUndos === 0) continue;
    yield run;
    if (--limit === 0) return;
  }
}

/** Takes time in proportion to the runs, and mostly to those that are failed or cancelled. */
export async function tallyRuns(journal: Journal, scope: string): Promise<Tally> {
  const stored = await journal.count(scope);
  const counts = Object.fromEntries(FILTERS.map((filter) => [filter, stored[filter] ?? 0]));
  const tally = { counts, failedLately: 0 } as Tally;
  const since = Date.now() - DAY;
  for await (const run of scan(journal, scope, { states: UNWOUND, limit: BATCH })) {
    if (run.failedUndos > 0) tally.counts.undo_failed++;
    if (run.state !== "failed" || run.ended! < since) continue;
    tally.failedLately++;
    if (run.ended! > (tally.lastFailed?.ended ?? 0)) tally.lastFailed = run;
  }
  return tally;
}

/** Throws a `NoSuchRun`. */
export async function readRun<Value>(
  journal: Journal,
  run: RunKey,
  valueOf: (content: Content) => Value,
): Promise<RunView<Value>> {
  const found = await journal.read(run, []);
  const items = found ? await journal.items(run, 0) : [];
  const view = found &&
    viewOf(run.id, found.row, items.map(({ data }) => decodeEntry(data)), valueOf);
  // A run that expires between the two reads has a row and no items.
  if (view && view.state !== "unstarted" && items.length > 0) return view;
  throw new NoSuchRun(run.id, view?.keptEvents.length);
}

export class NoSuchRun extends Error {
  override name = "NoSuchRun";

  constructor(id: string, keptEvents: number = 0) {
    const events = keptEvents === 1 ? "1 event is" : `${keptEvents} events are`;
    super(`There is no run "${id}"${keptEvents > 0 ? ` yet. ${events} kept for it` : ""}`);
  }
}

/** All that follow `after`, read `limit` at a time. */
async function* scan(
  journal: Journal,
  scope: string,
  listing: Listing,
): AsyncGenerator<RunSummary> {
  for (let { after } = listing;;) {
    const batch = await journal.list(scope, { ...listing, after });
    for (const { id, row } of batch) yield summaryOf(id, row);
    if (batch.length < listing.limit) return;
    const { id, row: { created } } = batch.at(-1)!;
    after = { id, created };
  }
}
