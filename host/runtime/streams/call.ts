import type { Config } from "../../api/config.ts";
import type { Limits } from "../../ipc/load.ts";
import type { Content } from "../../message/message.ts";
import { acceptsStream } from "../../message/stream.ts";
import type { CallContext } from "../context.ts";

/** A call whose function has returned a stream or a `Response`. */
export interface Call {
  config: Config;
  message: Content;
  context: CallContext;
  limits: Limits;
}

/** Whether values may go out as they come. A result that is stored, shared or wrapped must be whole. */
export function canStream({ config, message, context }: Call): boolean {
  const { batch, envelope } = config;
  return context.isRequest() && acceptsStream(message) && !(isStored(config) || batch || envelope);
}

export function isStored({ idempotency, transaction, workflow }: Config): boolean {
  return !!(idempotency || transaction || workflow);
}

/**
 * The values of `source`, until `signal` aborts. A `ReadableStream` is cancelled at once then. Any
 * other source can be stopped only between two values.
 */
export async function* valuesOf<Value>(
  source: AsyncIterable<Value>,
  signal: AbortSignal,
): AsyncGenerator<Value, void, undefined> {
  const abortable = source instanceof ReadableStream
    ? source.pipeThrough(new TransformStream<Value, Value>(), { signal })
    : source;
  for await (const value of abortable) {
    signal.throwIfAborted();
    yield value;
    signal.throwIfAborted();
  }
  // A generator may answer an abort by returning, and must not seem to have finished.
  signal.throwIfAborted();
}

/** `first`, and then what is left of `rest`. It must be started, or `rest` is not closed. */
export async function* resume<Value>(
  first: Value[],
  rest: AsyncGenerator<Value, void, undefined>,
): AsyncGenerator<Value, void, undefined> {
  try {
    yield* first.splice(0);
    yield* rest;
  } finally {
    await rest.return();
  }
}
