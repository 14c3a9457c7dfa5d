// The current call and its span, which follow the call's code through its awaits and timers.

import type { TaskMethod } from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import { readable } from "../message/bytes.ts";
import { parseTraceparent } from "../message/traceparent.ts";
import type { CallContext } from "./context.ts";

export interface Call {
  id: number;
  method: TaskMethod;
  task: Task;
  context: CallContext;
  /** When the call started or was last extended, by `Time.now`. */
  started: number;
  /** `Time.paused` as it was then. */
  paused: number;
  /** The milliseconds that it has from then. */
  timeout: number;
  /** When the call times out, by the `Clock`. */
  due: number;
  /** `Clock.stalled` as it was when the call first awaited. */
  stalled?: number;
}

/**
 * What V8 carries across awaits. Deno keeps a plain object there, and copies its members whenever an
 * `AsyncLocalStorage` or a span adds one of its own. Those two hold their values in a `WeakMap`,
 * which would keep every finished call and its message alive through a young collection.
 */
interface AsyncContext {
  warrenCall?: Call;
}

const { getAsyncContext, setAsyncContext }: {
  getAsyncContext(): AsyncContext | undefined;
  setAsyncContext(context: AsyncContext | undefined): void;
} = Reflect.get(Deno, Reflect.get(Deno, "internal")).core;

interface TelemetryContext {
  getValue(key: symbol): unknown;
  setValue(key: symbol, value: unknown): TelemetryContext;
}

const manager = Deno.telemetry.contextManager as {
  active(): TelemetryContext;
  with<Result>(context: TelemetryContext, work: () => Result): Result;
};

const CALL = Symbol("call");
const FUNCTION = Symbol("function");
/** Where @opentelemetry/api, and Deno's `fetch`, look for the active span. */
const SPAN = Symbol.for("OpenTelemetry Context Key SPAN");

/** A function may call these on the active span, to no effect: the real span is in the host. */
const NO_OP_SPAN_METHODS = [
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

/** Read now, since loading the function deletes the variable. */
const EXPORTS_SPANS = Deno.env.has("OTEL_DENO");

const ROOT = manager.active();

/** The function that is being imported. */
let loading: string | undefined;

/** The call whose code is running, if Deno can tell. */
export function currentCall(): Call | undefined {
  return manager.active().getValue(CALL) as Call | undefined ?? getAsyncContext()?.warrenCall;
}

/** The name of the function whose code is running, in a call or outside one, if Deno can tell. */
export function currentFunction(): string | undefined {
  const name = currentCall()?.context.name ?? manager.active().getValue(FUNCTION);
  return name as string | undefined ?? loading;
}

/** Runs code of the function `name` that belongs to no call. */
export function runAsFunction<Result>(name: string | undefined, work: () => Result): Result {
  return manager.with(ROOT.setValue(FUNCTION, name), work);
}

/** A module's top-level code does not inherit the context of its import. */
export async function loadAsFunction<Result>(
  name: string,
  load: () => Promise<Result>,
): Promise<Result> {
  loading = name;
  try {
    return await load();
  } finally {
    loading = undefined;
  }
}

export function runAsCall<Result>(call: Call, work: () => Result): Result {
  const outer = getAsyncContext();
  setAsyncContext({ ...outer, warrenCall: call });
  try {
    return EXPORTS_SPANS ? manager.with(telemetryOf(call), work) : work();
  } finally {
    setAsyncContext(outer);
  }
}

/** It holds the call too, so that a callback which is bound to it stays that call's wherever it runs. */
function telemetryOf(call: Call): TelemetryContext {
  const context = ROOT.setValue(CALL, call);
  const ids = parseTraceparent(readable(call.task.trace?.cause));
  if (!ids) return context;
  const span: object = {
    spanContext: () => ({ ...ids, isRemote: true }),
    isRecording: () => false,
    ...Object.fromEntries(NO_OP_SPAN_METHODS.map((method) => [method, () => span])),
  };
  return context.setValue(SPAN, span);
}
