// Runs as lines for a terminal. Whatever a run holds is a user's text, and is never obeyed.

import type { Content } from "../../message/message.ts";
import { bodyViewOf } from "../../web/admin/messages.ts";
import {
  type Incident,
  type Named,
  type RunError,
  type RunSummary,
  type RunView,
  type StepView,
  timelineOf,
} from "../../workflow/view.ts";
import { columns } from "../command.ts";
import { oneLine, plain } from "../terminal.ts";

/** In characters: of the input, the result and the error, and of what stands in a table. */
const LONG = 2000;
const SHORT = 120;

const INCIDENTS = {
  cancel: "told to cancel",
  retry: "told to retry",
  crash: "worker lost",
  failure: "failed",
};

export const LIST_HEADER: string = row("STARTED", "STATE", "ID", "NOTE");

export function listLine(run: RunSummary): string {
  const { id, state, started, error, waitsFor, failedUndos, unsentCause } = run;
  const notes = [
    failedUndos > 0 && `${failedUndos} undo${failedUndos === 1 ? "" : "s"} failed`,
    unsentCause !== undefined && "has unsent publications",
    state === "failed" && error && errorText(error, SHORT),
    waitsFor.length > 0 && cut(waitsFor.map(label).join(", "), SHORT),
  ];
  return row(time(started), state, id, notes.filter(Boolean).join("; "));
}

/** Each list in it is cut to `limit` lines. */
export function describeRun(run: RunView<Content>, limit: number): string {
  const { id, state, started, ended, expires, error, input, result, steps } = run;
  const current = steps.filter(({ superseded }) => !superseded);
  const facts = Object.entries({
    ...{ id, state, started: time(started), ended: time(ended), "kept until": time(expires) },
    input: valueText(input, LONG),
    result: valueText(result, LONG),
    error: state !== "cancelled" && error && errorText(error, LONG),
  }).filter((fact): fact is [string, string] => !!fact[1]);
  const section = <Item>(title: string, all: Item[], cells: (item: Item) => string[]) =>
    all.length > 0 && [
      title,
      table(all.slice(0, limit).map(cells), "  "),
      ...all.length > limit ? [`  and ${all.length - limit} more. --all shows them.`] : [],
    ].join("\n");
  const timeline = timelineOf(run);
  const hidden = timeline.length - limit;
  return [
    table(facts),
    section(
      "Waits for:",
      current.filter(({ state }) => state === "waiting" || state === "retrying"),
      (step) => [label(step), stepNote(step)],
    ),
    section(
      "Undos that failed:",
      current.filter(({ type, state }) => type === "undo" && state === "failed"),
      (step) => [label(step), errorText(step.error!, LONG)],
    ),
    section("Events that no wait has taken:", run.keptEvents, ({ at, name, value }) => [
      ...[time(at), name, valueText(value, SHORT)],
    ]),
    section(
      `Not sent yet (${oneLine(cut(run.unsentCause ?? "", LONG))}):`,
      run.unsent,
      ({ at, target, value }) => [time(at), target, valueText(value, SHORT)],
    ),
    hidden > 0 && `The first ${hidden} lines of the timeline are left out. --all shows them.`,
    timeline.length > 0 &&
    table([["AT", "STEP", "STATE", "ATTEMPTS", "NOTE"], ...timeline.slice(-limit).map(cellsOf)]),
    state !== "cancelled" && error?.stack && plain(cut(error.stack, LONG)).replace(/^/gm, "  "),
  ].filter(Boolean).join("\n\n");
}

function cellsOf(line: StepView<Content> | Incident): string[] {
  if (line.type === "incident") {
    const { at, name, error } = line;
    return [time(at), "(the run)", INCIDENTS[name], "", error ? errorText(error, SHORT) : ""];
  }
  const { started, state, attempts = "", superseded } = line;
  const when = superseded ? ", before a retry" : "";
  return [time(started), label(line), state + when, `${attempts}`, stepNote(line)];
}

function stepNote({ state, until, target, result, error }: StepView<Content>): string {
  return [
    state === "waiting" && target && `a reply from the ${target}`,
    state === "waiting" && (until === undefined ? "with no timeout" : `until ${time(until)}`),
    state === "retrying" && `next attempt at ${time(until)}`,
    error ? errorText(error, SHORT) : valueText(result, SHORT),
  ].filter(Boolean).join(", ");
}

function label({ type, name, count }: Named): string {
  return `${type} ${name}${count > 1 ? ` #${count}` : ""}`;
}

function valueText(content: Content | undefined, most: number): string {
  if (!content) return "";
  const { body, form, size } = bodyViewOf(content, most);
  if (form === "text") return body;
  return `${body}${form === "base64" ? "" : "…"} (${form}; ${size} bytes, all in --json)`;
}

function errorText({ code, message }: RunError, most: number): string {
  return cut(`${code}: ${message}`, most);
}

function cut(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text;
}

function time(at: number | undefined): string {
  return at === undefined ? "" : new Date(at).toISOString();
}

function table(rows: string[][], indent?: string): string {
  return columns(rows.map((cells) => cells.map(oneLine)), indent);
}

/** A list is printed as it is read, so its columns have fixed widths. */
function row(started: string, state: string, id: string, note: string): string {
  const cells = [started.padEnd(24), state.padEnd(9), oneLine(id).padEnd(36), oneLine(note)];
  return cells.join("  ").trimEnd();
}
