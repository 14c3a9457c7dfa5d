// What the host and a worker can ask of each other, and the bytes of each request and result.

import { readable, Reader, type Writer } from "../message/bytes.ts";
import type { FollowUp } from "../message/envelopes/envelope.ts";
import type { Content, Publication } from "../message/message.ts";
import type { Failure } from "../message/outcome.ts";
import {
  readContent,
  readPublication,
  readResult,
  type Result,
  writeContent,
  writePublication,
  writeResult,
} from "../message/result.ts";
import type { Exports, Load } from "./load.ts";
import { readTask, type Task, writeTask } from "./task.ts";
import {
  type Admission,
  readWithEntries,
  type Sync,
  type Synced,
  writeWithEntries,
} from "./workflow.ts";

interface Methods {
  /** Imports the function. */
  load: { params: Load; result: Exports };
  /** Runs the function for one message. */
  invoke: { params: Task; result: Result };
  /** Runs `orderBy` and `idempotency.key`. */
  keys: { params: Task; result: { keys: Keys } };
  /** Runs the function once for all of the task's `items`. */
  batch: { params: Task; result: { outcomes: ItemOutcome[] } };
  /** Runs the `onFailure` hooks for the task's `failure`. */
  fail: { params: Task; result: Result };
  /** Reads what the message's envelope asks to have sent after the task's `error`. */
  follow_up: { params: Task; result: FollowUp };
  /** Reads what the message's envelope asks to have sent after the task's `reply`. */
  pass_on: { params: Task; result: Result };
  /**
   * As `invoke`, in a transaction, unless the message has a row in the inbox. `queued` is how many of
   * the function's calls are waiting for a connection as this one ends.
   */
  transact: { params: Task; result: Result & { queued: number } };
  /** Looks for the message's row in the inbox. */
  recover: { params: Task; result: { committed?: Result } };
  /** Keeps that row from expiring. */
  pin: { params: Task; result: object };
  /** Runs a workflow's middleware and `id`, for a message that may start a run. */
  admit: { params: Task; result: Admission };
  /** Runs a workflow for as far as it can go. The task is the run's first message. */
  pass: { params: Task; result: object };
  /** Saves a pass's entries, and gives it those that it has not seen. */
  sync: { params: Sync; result: Synced };
  /** Makes a `ctx.call`, and gives its reply. */
  call: { params: NestedCall; result: Content };
  /** Makes a `ctx.send`. */
  send: { params: Publication; result: null };
  /** Makes a `ctx.stream`, and gives the number under which it is read and closed. */
  stream: { params: NestedCall; result: number };
  read_stream: { params: number; result: Content | undefined };
  close_stream: { params: number; result: null };
  /** Begins the call's own stream with its head, and waits for the reader to accept it. */
  open_stream: { params: Content; result: null };
  /** Sends a value of that stream, and waits until the reader has room for another. */
  write_stream: { params: Content; result: null };
  /** Fails, with the reason, once that stream takes no more values. */
  watch_stream: { params: null; result: null };
}

/** The methods that each side serves. */
export const WORKER_METHODS = [
  "load",
  "invoke",
  "keys",
  "batch",
  "fail",
  "follow_up",
  "pass_on",
  "transact",
  "recover",
  "pin",
  "admit",
  "pass",
] as const;
export const HOST_METHODS = [
  "call",
  "send",
  "sync",
  "stream",
  "read_stream",
  "close_stream",
  "open_stream",
  "write_stream",
  "watch_stream",
] as const;

export type Method = keyof Methods;
/** The methods that run a function's code for a task, under its timeout. */
export type TaskMethod = Exclude<typeof WORKER_METHODS[number], "load">;
export type HostMethod = typeof HOST_METHODS[number];
export type ParamsOf<Name extends Method> = Methods[Name]["params"];
export type ResultOf<Name extends Method> = Methods[Name]["result"];

/**
 * The milliseconds that a task may take, where `usual` is the function's timeout. A message can
 * shorten only a call that runs the function for that message alone, from start to end.
 */
export function timeoutOf(method: TaskMethod, { timeout }: Task, usual: number): number {
  return timeout && (method === "invoke" || method === "transact") ? timeout : usual;
}

/** What `orderBy` and `idempotency.key` make of a message. */
export interface Keys {
  order?: string;
  idempotency?: string;
}

export type ItemOutcome = { kind: "returned" } & Result | { kind: "failed"; failure: Failure };

export interface NestedCall {
  timeout: number;
  request: Publication;
}

/** `read` throws if the bytes end early, and checks nothing else: see workers/validate.ts. */
interface Codec<Value> {
  write(writer: Writer, value: Value): void;
  read(reader: Reader): Value;
}

function json<Value>(): Codec<Value> {
  return {
    write: (writer, value) => writer.long(JSON.stringify(value)),
    read: (reader) => JSON.parse(readable(reader.long())),
  };
}

export const FAILURE: Codec<Failure> = json();

const TASK: Codec<Task> = { write: writeTask, read: readTask };

function taskWith(member: "failure" | "error"): Codec<Task> {
  const codec = json();
  return {
    write(writer, task) {
      writeTask(writer, task);
      codec.write(writer, task[member]);
    },
    read: (reader) => ({ ...readTask(reader), [member]: codec.read(reader) }),
  };
}

const TASK_WITH_REPLY: Codec<Task> = {
  write(writer, task) {
    writeTask(writer, task);
    writeContent(writer, task.reply!);
  },
  read: (reader) => ({ ...readTask(reader), reply: readContent(reader) }),
};

const RESULT: Codec<Result> = { write: writeResult, read: readResult };

const FOLLOW_UP: Codec<FollowUp> = {
  write(writer, { reports, publications }) {
    writer.u32(reports.length);
    for (const one of [...reports, ...publications]) writePublication(writer, one);
  },
  read(reader) {
    const count = reader.u32();
    const all: Publication[] = [];
    while (!reader.done) all.push(readPublication(reader));
    return { reports: all.slice(0, count), publications: all.slice(count) };
  },
};

const TRANSACTED: Codec<ResultOf<"transact">> = {
  write: (writer, result) => writeResult(writer.u32(result.queued), result),
  read: (reader) => ({ queued: reader.u32(), ...readResult(reader) }),
};

const RECOVERED: Codec<ResultOf<"recover">> = {
  write: (writer, { committed }) => committed && writeResult(writer, committed),
  read: (reader) => reader.done ? {} : { committed: readResult(reader) },
};

const ADMISSION: Codec<Admission> = {
  write: (writer, admission) =>
    writeResult(writer.long(JSON.stringify(admission.run ?? null)), admission),
  read: (reader) => ({
    run: JSON.parse(readable(reader.long())) ?? undefined,
    ...readResult(reader),
  }),
};

const OUTCOMES: Codec<ResultOf<"batch">> = {
  write(writer, { outcomes }) {
    writer.u16(outcomes.length);
    for (const outcome of outcomes) {
      const mark = writer.u8(Number(outcome.kind === "returned")).open();
      if (outcome.kind === "returned") writeResult(writer, outcome);
      else FAILURE.write(writer, outcome.failure);
      writer.close(mark);
    }
  },
  read: (reader) => ({
    outcomes: Array.from(
      { length: reader.u16() },
      (): ItemOutcome =>
        reader.u8() === 1
          ? { kind: "returned", ...readResult(new Reader(reader.long())) }
          : { kind: "failed", failure: FAILURE.read(new Reader(reader.long())) },
    ),
  }),
};

const NESTED_CALL: Codec<NestedCall> = {
  write: (writer, { timeout, request }) => writePublication(writer.u32(timeout), request),
  read: (reader) => ({ timeout: reader.u32(), request: readPublication(reader) }),
};

const CONTENT: Codec<Content> = { write: writeContent, read: readContent };

const CONTENT_OR_NONE: Codec<Content | undefined> = {
  write: (writer, content) => content && writeContent(writer, content),
  read: (reader) => reader.done ? undefined : readContent(reader),
};

export const CODECS: {
  [Name in Method]: { params: Codec<ParamsOf<Name>>; result: Codec<ResultOf<Name>> };
} = {
  load: { params: json(), result: json() },
  invoke: { params: TASK, result: RESULT },
  keys: { params: TASK, result: json() },
  batch: { params: TASK, result: OUTCOMES },
  fail: { params: taskWith("failure"), result: RESULT },
  follow_up: { params: taskWith("error"), result: FOLLOW_UP },
  pass_on: { params: TASK_WITH_REPLY, result: RESULT },
  transact: { params: TASK, result: TRANSACTED },
  recover: { params: TASK, result: RECOVERED },
  pin: { params: TASK, result: json() },
  admit: { params: TASK, result: ADMISSION },
  pass: { params: TASK, result: json() },
  sync: {
    params: { write: writeWithEntries, read: readWithEntries<Sync> },
    result: { write: writeWithEntries, read: readWithEntries<Synced> },
  },
  call: { params: NESTED_CALL, result: CONTENT },
  send: { params: { write: writePublication, read: readPublication }, result: json() },
  stream: { params: NESTED_CALL, result: json() },
  read_stream: { params: json(), result: CONTENT_OR_NONE },
  close_stream: { params: json(), result: json() },
  open_stream: { params: CONTENT, result: json() },
  write_stream: { params: CONTENT, result: json() },
  watch_stream: { params: json(), result: json() },
};
