// A run as the dashboard shows it: one page of its timeline, all text, and of a bounded size.

import type { Content } from "../../../message/message.ts";
import {
  type Incident,
  type RunError,
  type RunSummary,
  type RunView,
  type StepView,
  timelineOf,
} from "../../../workflow/view.ts";
import { errorViewOf, excerpt } from "../excerpt.ts";
import { type BodyView, bodyViewOf } from "../messages.ts";

/** Lines of the timeline on one page, and items in each other list. */
const PAGE = 100;
const LISTED = 20;

/** In characters: of the input and the result, and of any other value. */
const LONG = 20_000;
const SHORT = 2000;

/** `number` is its place in the whole timeline, from 1. */
export type Line = (StepView<BodyView> | Incident) & { number: number };

/** The first few of a list. */
export interface Some<Item> {
  items: Item[];
  total: number;
}

export interface RunPage extends RunSummary {
  input?: BodyView;
  result?: BodyView;
  waits: Some<StepView<BodyView>>;
  undosFailed: Some<StepView<BodyView>>;
  keptEvents: Some<RunView<BodyView>["keptEvents"][0]>;
  unsent: Some<RunView<BodyView>["unsent"][0]>;
  /** `length` counts all lines, and `pages` those that match. */
  timeline: { lines: Line[]; length: number; page: number; pages: number };
}

export function shownSummary(run: RunSummary): RunSummary {
  const { error, unsentCause } = run;
  return { ...run, error: shownError(error), unsentCause: unsentCause && excerpt(unsentCause) };
}

/** Without a `page`, the last, which is where a run stands. */
export function runPageOf(
  view: RunView<Content>,
  { page = Infinity, onlyFailures }: { page?: number; onlyFailures: boolean },
): RunPage {
  const { input, result, steps, incidents: _, keptEvents, unsent, ...summary } = view;
  const all = timelineOf(view).map((line, at) => ({ line, number: at + 1 }));
  const matching = onlyFailures ? all.filter(({ line }) => hasFailure(line)) : all;
  const pages = Math.max(1, Math.ceil(matching.length / PAGE));
  page = Math.min(page, pages - 1);
  const lines = matching.slice(page * PAGE, (page + 1) * PAGE).map(({ line, number }): Line => ({
    ...line.type === "incident" ? { ...line, error: shownError(line.error) } : shownStep(line),
    number,
  }));
  const current = steps.filter(({ superseded }) => !superseded);
  return {
    ...shownSummary(summary),
    input: input && bodyViewOf(input, LONG),
    result: result && bodyViewOf(result, LONG),
    waits: some(current.filter(({ state }) => /^(waiting|retrying)$/.test(state)), shownStep),
    undosFailed: some(
      current.filter(({ type, state }) => type === "undo" && state === "failed"),
      shownStep,
    ),
    keptEvents: some(keptEvents, withShownValue),
    unsent: some(unsent, withShownValue),
    timeline: { lines, length: all.length, page, pages },
  };
}

function hasFailure(line: StepView<unknown> | Incident): boolean {
  return line.type === "incident" || !!(line.error ?? line.failures) || line.state === "timed_out";
}

function some<Item, Shown>(all: Item[], show: (item: Item) => Shown): Some<Shown> {
  return { items: all.slice(0, LISTED).map(show), total: all.length };
}

function withShownValue<Item extends { value: Content }>(
  item: Item,
): Omit<Item, "value"> & { value: BodyView } {
  return { ...item, value: bodyViewOf(item.value, SHORT) };
}

function shownStep({ result, error, failures, ...step }: StepView<Content>): StepView<BodyView> {
  return {
    ...step,
    result: result && bodyViewOf(result, SHORT),
    error: shownError(error),
    failures: failures?.map((failure) => ({ ...shownError(failure)!, at: failure.at })),
  };
}

function shownError(error: RunError | undefined): RunError | undefined {
  return error && { code: excerpt(error.code, 100), ...errorViewOf(error) };
}
