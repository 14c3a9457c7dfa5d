// How the host and a worker talk. Either side sends a request under an id of its own, and the other
// sends one response with that id. Both run the same release, so this can change.

import type { Reader } from "../message/bytes.ts";
import type { Failure } from "../message/outcome.ts";
import type { Link } from "./link.ts";
import {
  CODECS,
  FAILURE,
  type HostMethod,
  type Method,
  type ParamsOf,
  type ResultOf,
  type TaskMethod,
} from "./methods.ts";
import type { Task } from "./task.ts";

/**
 * The kinds of frame. Each frame has a 32-bit `id` field, which holds a request's id. `started` and
 * `pong` belong to no request, and carry a count in that field instead.
 */
export const FRAME = {
  /**
   * A method, and its params. Between them, a task has its function's place in the `Load`, and a
   * worker's request has the id of the request that asks.
   */
  request: 1,
  /** A response: the method's result. */
  result: 2,
  /** A response: a `Failure`. */
  failure: 3,
  /** A response from a worker: a `Failure`, though the request's code is still running. */
  abandoned: 4,

  // Notifications from the host.
  /** The request's message has gone back to the broker. The request still gets its response. */
  abort: 5,
  ping: 6,
  /** Run the `onStop` hooks, export any spans, and end. */
  exit: 7,

  // Notifications from a worker.
  /**
   * `id` is how many tasks have just started. The payload is the microseconds that this took, and
   * how many of those the worker knows that it spent computing, with no earlier call still under way.
   */
  started: 8,
  /** An abandoned request's code has ended. */
  stopped: 9,
  /** `id` is the microseconds of work since the last pong. */
  pong: 10,
  /** Send this worker no more tasks. */
  retire: 11,
  /** The request's timeout starts again now. The payload is its new length in milliseconds. */
  extend: 12,
} as const;

/** A method travels as its place in this list. */
export const METHODS = Object.keys(CODECS) as Method[];

export function sendRequest<Name extends Method>(
  link: Link,
  id: number,
  method: Name,
  params: ParamsOf<Name>,
): void {
  const code = METHODS.indexOf(method);
  link.send(FRAME.request, id, (writer) => CODECS[method].params.write(writer.u8(code), params));
}

/** `place` is that of the task's function in the worker's `Load`. */
export function sendTask(
  link: Link,
  id: number,
  place: number,
  task: Task & { method: TaskMethod },
): void {
  const { write } = CODECS[task.method].params;
  const code = METHODS.indexOf(task.method);
  link.send(FRAME.request, id, (writer) => write(writer.u8(code).u16(place), task));
}

/** `call` is the id of the host's request whose code is asking. */
export function sendHostRequest<Name extends HostMethod>(
  link: Link,
  id: number,
  call: number,
  method: Name,
  params: ParamsOf<Name>,
): void {
  const { write } = CODECS[method].params;
  const code = METHODS.indexOf(method);
  link.send(FRAME.request, id, (writer) => write(writer.u8(code).u32(call), params));
}

/** Reads the start of a request. Throws unless its method is one of `served`. */
export function readMethod<Name extends Method>(payload: Reader, served: readonly Name[]): Name {
  const method = METHODS[payload.u8()] as Name;
  if (!served.includes(method)) throw new Error("it asked for a method that is not served here");
  return method;
}

export function sendResult<Name extends Method>(
  link: Link,
  id: number,
  method: Name,
  result: ResultOf<Name>,
): void {
  link.send(FRAME.result, id, (writer) => CODECS[method].result.write(writer, result));
}

export function sendFailure(
  link: Link,
  id: number,
  failure: Failure,
  kind: typeof FRAME.failure | typeof FRAME.abandoned = FRAME.failure,
): void {
  link.send(kind, id, (writer) => FAILURE.write(writer, failure));
}

/** Starts a line of a worker's output that the runtime wrote, in JSON. */
export const LOG_MARK = "\x1e";

/** The longest line of output that the host keeps, in bytes. */
export const MAX_LOG_LINE = 64 * 1024;

/** The global under which V8 gives a worker its garbage collector. */
export const COLLECTOR = "__warrenCollect";
