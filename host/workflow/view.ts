// A run as people read it: plain data, made from its row and its entries. Times are in milliseconds
// since 1970.

import { redact } from "../log/mask.ts";
import { decodeBody } from "../message/body/mod.ts";
import { readable } from "../message/bytes.ts";
import { type Content, describeTarget } from "../message/message.ts";
import { errorIn } from "../message/read_reply.ts";
import { type Entry, type OperationType, partsOf } from "../message/workflow/entry.ts";
import { History, type Operation } from "../message/workflow/history.ts";
import { MAX_HISTORY, SHOWN_WAITS } from "../message/workflow/limits.ts";
import type { RunRow } from "../store/journal.ts";
import { type Details, hasEnded, type RunState } from "./run.ts";

/** Of a step's failed attempts, only the latest are shown. */
const SHOWN_FAILURES = 5;

type Retry = NonNullable<Operation["retry"]>;

export interface RunError {
  code: string;
  message: string;
  stack?: string;
}

/** `count` tells operations of one type and name apart, from 1. */
export interface Named {
  type: OperationType;
  name: string;
  count: number;
}

/** What a run's row alone tells. */
export interface RunSummary {
  id: string;
  state: RunState;
  started: number;
  ended?: number;
  /** When it is removed. */
  expires?: number;
  error?: RunError;
  /** The first few operations that it waits for. */
  waitsFor: Named[];
  failedUndos: number;
  /** Why the broker refuses what it has published. */
  unsentCause?: string;
}

/** A step, sleep, wait, invoke, undo or hook. */
export interface StepView<Value> extends Named {
  /** "abandoned": the run went on or ended without its outcome, as after a lost race. */
  state: "waiting" | "retrying" | "done" | "failed" | "timed_out" | "abandoned";
  started: number;
  ended?: number;
  /** When its wait is over, or its next attempt is due. */
  until?: number;
  /** How many it has had. Only what runs code has attempts. */
  attempts?: number;
  /** Those of its latest attempts that failed and were to be followed by another. */
  failures?: (RunError & { at: number })[];
  /** Where an invoke's request goes. */
  target?: string;
  result?: Value;
  error?: RunError;
  /** A retry of the run has set it aside, so that it runs afresh. */
  superseded?: true;
}

/** Something that happened to the whole run, after the first `afterSteps` of its steps began. */
export interface Incident {
  type: "incident";
  name: "cancel" | "retry" | "crash" | "failure";
  at: number;
  afterSteps: number;
  error?: RunError;
}

export interface RunView<Value> extends RunSummary {
  input?: Value;
  result?: Value;
  /** In the order in which they were first recorded. A step that is on its first attempt is not. */
  steps: StepView<Value>[];
  incidents: Incident[];
  /** The events that no wait has taken, oldest first. */
  keptEvents: { name: string; at: number; value: Value }[];
  /** The publications of each record that has one which the broker has refused. */
  unsent: { target: string; at: number; value: Value }[];
}

export function summaryOf(id: string, row: RunRow): RunSummary {
  const { ended, error, waiting, failedUndos = 0, unsent }: Details = JSON.parse(row.details);
  return {
    ...{ id, state: row.state as RunState, started: row.created, ended, expires: row.expires },
    error,
    waitsFor: row.state === "waiting" ? waiting.map(partsOf) : [],
    failedUndos,
    unsentCause: unsent?.cause,
  };
}

/** `entries` may have been read after `row`. `valueOf` gives each value its form, as `decoded` does. */
export function viewOf<Value>(
  id: string,
  row: RunRow,
  entries: readonly Entry[],
  valueOf: (content: Content) => Value,
): RunView<Value> {
  const details: Details = JSON.parse(row.details);
  const history = new History();
  // A retry drops operations from the history, and they are still part of what happened.
  const failuresOf = new Map<Operation, Retry[]>();
  const incidents: Incident[] = [];
  for (const entry of entries.slice(0, details.count)) {
    history.add(entry);
    if ("operation" in entry && entry.kind !== "started") {
      const operation = history.operations.get(entry.operation)!;
      if (!failuresOf.has(operation)) failuresOf.set(operation, []);
      if (entry.kind === "retry") failuresOf.get(operation)!.push(entry);
    }
    const name = incidentIn(entry);
    if (!name) continue;
    const error = "failure" in entry && entry.failure ? errorOf(entry.failure) : undefined;
    incidents.push({ type: "incident", name, at: entry.at, afterSteps: failuresOf.size, error });
  }

  const namesAllWaits = row.state === "waiting" && details.waiting.length < SHOWN_WAITS;
  const inDoubt = new Set(history.inDoubt);
  const isAwaited = ({ id }: Operation): boolean => {
    if (hasEnded(row.state)) return false;
    const isPartOfClosing = inDoubt.has(id) || ["undo", "hook"].includes(partsOf(id).type);
    if (history.closing && !isPartOfClosing) return false;
    return !namesAllWaits || details.waiting.includes(id);
  };
  const steps = [...failuresOf].map(([operation, failures]): StepView<Value> => {
    const isCurrent = history.operations.get(operation.id) === operation;
    return {
      ...stepOf(operation, failures),
      ...operation.outcome
        ? outcomeOf(operation.outcome, history, valueOf)
        : progressOf(operation, isCurrent && isAwaited(operation)),
      ...!isCurrent && { superseded: true },
    };
  });

  const { start, end, closing } = history;
  const failure = end?.failure ?? closing?.failure;
  return {
    ...summaryOf(id, row),
    error: failure && errorOf(failure),
    input: start && valueOf(start.content),
    result: end?.state === "done" ? valueOf(end.content) : undefined,
    steps,
    incidents,
    keptEvents: history.keptEvents.sort((a, b) => a.at - b.at)
      .map(({ name, at, content }) => ({ name, at, value: valueOf(content) })),
    unsent: (details.unsent?.positions ?? []).flatMap((position) => {
      const { publications = [], at } = entries[position - 1] ?? {};
      return publications.map((one) => (
        { target: describeTarget(one.target), at, value: valueOf(one) }
      ));
    }),
  };
}

/** A run's steps and incidents in one list. */
export function timelineOf<Value>(
  { steps, incidents }: RunView<Value>,
): (StepView<Value> | Incident)[] {
  const after = Map.groupBy(incidents, ({ afterSteps }) => afterSteps);
  return [
    ...after.get(0) ?? [],
    ...steps.flatMap((step, at) => [step, ...after.get(at + 1) ?? []]),
  ];
}

/** The value that a workflow's code gets for `content`, or its bytes if it cannot be read. */
export function decoded({ body, properties }: Content): unknown {
  const contentType = readable(properties.contentType);
  const contentEncoding = readable(properties.contentEncoding);
  try {
    return decodeBody(body, { contentType, contentEncoding }, { maxBody: MAX_HISTORY });
  } catch {
    return body;
  }
}

function incidentIn(entry: Entry): Incident["name"] | undefined {
  if (entry.kind === "cancel" || entry.kind === "crash") return entry.kind;
  if (entry.kind === "reopen") return "retry";
  if (entry.kind === "closing" && entry.state === "failed") return "failure";
}

function stepOf(
  { id, began, retry, outcome }: Operation,
  failures: Retry[],
): Omit<StepView<never>, "state"> {
  const first = failures[0] ?? outcome;
  const since = first && "since" in first ? first.since : undefined;
  const [request] = began?.publications ?? [];
  return {
    ...partsOf(id),
    started: began?.at ?? since ?? first.at,
    ...!began && { attempts: (retry?.attempt ?? 1) - Number(!outcome) },
    ...retry && {
      failures: failures.slice(-SHOWN_FAILURES).map(({ at, failure }) => (
        { at, ...errorOf(failure) }
      )),
    },
    ...request && { target: describeTarget(request.target) },
  };
}

type Progress<Value> = Pick<StepView<Value>, "state" | "until" | "ended" | "result" | "error">;

function progressOf({ began, retry }: Operation, isAwaited: boolean): Progress<never> {
  const error = retry && errorOf(retry.failure);
  if (!isAwaited) return { state: "abandoned", error };
  return { state: retry ? "retrying" : "waiting", until: (retry ?? began)?.until, error };
}

function outcomeOf<Value>(
  outcome: NonNullable<Operation["outcome"]>,
  history: History,
  valueOf: (content: Content) => Value,
): Progress<Value> {
  const ended = outcome.at;
  if (outcome.kind === "timed_out") return { state: "timed_out", ended };
  if (outcome.kind === "failed") return { state: "failed", ended, error: errorOf(outcome.failure) };
  const content = history.valueOf(outcome);
  const error = partsOf(outcome.operation).type === "invoke" ? errorInReply(content) : undefined;
  if (error) return { state: "failed", ended, error };
  return { state: "done", ended, result: content.body.length > 0 ? valueOf(content) : undefined };
}

function errorInReply(reply: Content): RunError | undefined {
  let error;
  try {
    error = errorIn(reply);
  } catch (unreadable) {
    error = unreadable as RunError;
  }
  return error && { code: error.code, message: redact(error.message) };
}

function errorOf({ code, message, stack }: RunError): RunError {
  return { code, message, stack };
}
