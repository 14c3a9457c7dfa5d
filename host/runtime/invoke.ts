// One call: decode, validate, run, validate, encode.

import { Refusal } from "../api/errors.ts";
import { isReply, type Reply, reply } from "../api/reply.ts";
import type { FunctionModule } from "../config/exports.ts";
import type { Limits } from "../ipc/load.ts";
import type { Task } from "../ipc/task.ts";
import { isJsonType } from "../message/body/mod.ts";
import { readable } from "../message/bytes.ts";
import type { Content } from "../message/message.ts";
import { toReply } from "../message/outgoing.ts";
import type { Result } from "../message/result.ts";
import type { CallContext } from "./context.ts";
import { decodeMessage } from "./decode.ts";
import { handlerFor, throughMiddleware } from "./handlers.ts";
import { andThen, type MaybePromise } from "./maybe_promise.ts";
import { outputSchema, validate } from "./schemas.ts";
import { discard, isSuccess, needsReading } from "./unread_result.ts";

export const NO_REPLY: Content = { properties: {}, body: new Uint8Array(0) };

type Envelopes = typeof import("./envelope.ts");
let envelopes: Envelopes | undefined;

function loadEnvelopes(): MaybePromise<Envelopes> {
  return envelopes ?? import("./envelope.ts").then((loaded) => envelopes = loaded);
}

export function invoke(
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
): MaybePromise<Result> {
  return andThen(
    inputOf(module, task, context, limits),
    (input) => runWith(input, module, task, context, limits),
  );
}

/** Runs the middleware and the handler on a valid input, and encodes the result. */
export function runWith(
  input: unknown,
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
): MaybePromise<Result> {
  return andThen(
    throughMiddleware(module, input, context.toCtx(), handlerFor(module, task, context)),
    (result) =>
      andThen(replyOf(module, task, context, limits, result), (reply) => context.resultWith(reply)),
  );
}

export function inputOf(
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
): MaybePromise<unknown> {
  return andThen(
    decodeInput(module, task, context, limits),
    (value) => validate(module.config?.input, value, "input"),
  );
}

/** The input before its schema has seen it. */
export function decodeInput(
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
): MaybePromise<unknown> {
  if (module.config?.envelope) {
    return andThen(
      loadEnvelopes(),
      ({ openEnvelope }) => openEnvelope(module, task, context, limits),
    );
  }
  const value = decodeMessage(task.message, limits);
  if (limits.body !== "form") return value;
  const contentType = readable(task.message.properties.contentType);
  const form = import("../message/body/form.ts");
  return form.then(({ decodeForm }) => decodeForm(value as Uint8Array, contentType));
}

/** Whether its envelope gives a message an id, which then marks a duplicate whatever its body. */
export function isKnownById({ config }: FunctionModule, { message }: Task): MaybePromise<boolean> {
  return !!config?.envelope && andThen(loadEnvelopes(), ({ hasId }) => hasId(config, message));
}

/** Nobody reads an event's result, unless there is a schema to check it. */
export function needsResult({ config }: FunctionModule, context: CallContext): boolean {
  return context.isRequest() || config?.output !== undefined;
}

export function replyOf(
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
  result: unknown,
): MaybePromise<Content> {
  const content = encodeResult(module, task, context, limits, result);
  return context.envelope ? andThen(content, (reply) => context.passOn(reply)) : content;
}

function encodeResult(
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
  result: unknown,
): MaybePromise<Content> {
  const { config } = module;
  const { message, wantsJson } = task;
  const { maxBody } = limits;
  if (needsReading(isReply(result) ? result.value : result, context.isRequest())) {
    const call = { config: config ?? {}, message, context, limits };
    const whole = isReply(result) ? result : reply(result);
    return import("./streams/mod.ts").then(({ readResult }) => readResult(call, whole));
  }
  const json = wantsJson || !!context.envelope ||
    isJsonType(readable(message.properties.contentType));
  const encode = (whole: Reply): Content =>
    toReply(context.envelope?.wrapReply(whole) ?? whole, json, maxBody);
  if (!needsResult(module, context) && isSuccess(result)) {
    try {
      // It is stored, for a later request with the same key.
      if (config?.idempotency || config?.transaction || config?.workflow) {
        return encode(isReply(result) ? result : reply(result));
      }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
    discard(result, context);
    return NO_REPLY;
  }
  if (!config?.output && !config?.envelope) return toReply(result, json, maxBody);

  const { value, options } = isReply(result) ? result : reply(result);
  return andThen(
    validate(outputSchema(config, options), value, "result"),
    (checked) => encode(reply(checked, options)),
  );
}
