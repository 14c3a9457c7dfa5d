// Makes the host's span for a call the active one, so that Deno's spans for `fetch`, and any that
// the function makes, are its children. This is what @opentelemetry/api would do, without its weight.

import { parseTraceparent } from "../contract/traceparent.ts";

interface TraceContext {
  setValue(key: symbol, value: unknown): TraceContext;
}

interface ContextManager {
  active(): TraceContext;
  with<Result>(context: TraceContext, work: () => Result): Result;
}

const SPAN = Symbol.for("OpenTelemetry Context Key SPAN");

/** What a function may do to the active span. The real one is in the host. */
const IGNORED = [
  ...["setAttribute", "setAttributes", "addEvent", "addLink", "addLinks", "setStatus"],
  ...["updateName", "recordException", "end"],
];

/** Read before the variable is hidden from the function. */
const EXPORTING = Deno.env.has("OTEL_DENO");

export function withinTrace<Result>(traceparent: string | undefined, work: () => Result): Result {
  const ids = EXPORTING && parseTraceparent(traceparent);
  if (!ids) return work();
  const span: object = {
    spanContext: () => ({ ...ids, isRemote: true }),
    isRecording: () => false,
    ...Object.fromEntries(IGNORED.map((method) => [method, () => span])),
  };
  const manager = Deno.telemetry.contextManager as ContextManager;
  return manager.with(manager.active().setValue(SPAN, span), work);
}
