// The current call and its span, which follow the call's code through its awaits and timers. Both
// are kept in Deno's own context manager, since loading node:async_hooks costs each worker 1.5 MB.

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

interface AsyncContext {
  getValue(key: symbol): unknown;
  setValue(key: symbol, value: unknown): AsyncContext;
  deleteValue(key: symbol): AsyncContext;
}

const manager = Deno.telemetry.contextManager as {
  active(): AsyncContext;
  with<Result>(context: AsyncContext, work: () => Result): Result;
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

/** As `ROOT.setValue(CALL, call)`, which builds two dictionaries. Few calls ever derive from it. */
class ContextOfCall implements AsyncContext {
  readonly #call: Call;

  constructor(call: Call) {
    this.#call = call;
  }

  getValue(key: symbol): unknown {
    return key === CALL ? this.#call : undefined;
  }

  setValue(key: symbol, value: unknown): AsyncContext {
    return ROOT.setValue(CALL, this.#call).setValue(key, value);
  }

  deleteValue(key: symbol): AsyncContext {
    return key === CALL ? ROOT : this;
  }
}

/** The function that is being imported. */
let loading: string | undefined;

/** The call whose code is running, if Deno can tell. */
export function currentCall(): Call | undefined {
  return manager.active().getValue(CALL) as Call | undefined;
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
  const context = new ContextOfCall(call);
  const ids = EXPORTS_SPANS && parseTraceparent(readable(call.task.trace?.cause));
  if (!ids) return manager.with(context, work);
  const span: object = {
    spanContext: () => ({ ...ids, isRemote: true }),
    isRecording: () => false,
    ...Object.fromEntries(NO_OP_SPAN_METHODS.map((method) => [method, () => span])),
  };
  return manager.with(context.setValue(SPAN, span), work);
}
