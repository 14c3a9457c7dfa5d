// What follows a call's code through its awaits and timers: which call it is, and its span. Both
// live in Deno's own context, since loading node:async_hooks would cost each worker 1.5 MB.

import type { TaskMethod } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import { parseTraceparent } from "../message/traceparent.ts";
import type { CallContext } from "./context.ts";

export interface Call {
  id: number;
  method: TaskMethod;
  task: Task;
  context: CallContext;
  /** By `performance.now()`. */
  started: number;
  /** By the `Clock`. */
  due: number;
  /** How long the `Clock` had stood still when the call first waited. */
  stalled?: number;
}

interface Ambient {
  getValue(key: symbol): unknown;
  setValue(key: symbol, value: unknown): Ambient;
}

const manager = Deno.telemetry.contextManager as {
  active(): Ambient;
  with<Result>(context: Ambient, work: () => Result): Result;
};

const CALL = Symbol("call");
/** Where @opentelemetry/api, and Deno's `fetch`, look for the active span. */
const SPAN = Symbol.for("OpenTelemetry Context Key SPAN");

/** What a function may do to the active span. The real one is in the host. */
const IGNORED = [
  "setAttribute",
  "setAttributes",
  "addEvent",
  "addLink",
  "addLinks",
  "setStatus",
  "updateName",
  "recordException",
  "end",
];

/** Read before the variable is hidden from the function. */
const EXPORTING = Deno.env.has("OTEL_DENO");

const ROOT = manager.active();

/** The call whose code is running, if Deno can tell. */
export function currentCall(): Call | undefined {
  return manager.active().getValue(CALL) as Call | undefined;
}

export function asCall<Result>(call: Call, work: () => Result): Result {
  const context = ROOT.setValue(CALL, call);
  const ids = EXPORTING && parseTraceparent(call.task.trace?.cause);
  if (!ids) return manager.with(context, work);
  const span: object = {
    spanContext: () => ({ ...ids, isRemote: true }),
    isRecording: () => false,
    ...Object.fromEntries(IGNORED.map((method) => [method, () => span])),
  };
  return manager.with(context.setValue(SPAN, span), work);
}
