// One call: decode, validate, run, validate, encode.

import { Refusal } from "../api/errors.ts";
import { isReply, reply } from "../api/reply.ts";
import type { Limits } from "../ipc/load.ts";
import type { Task } from "../ipc/task.ts";
import { decodeBody, isJsonType } from "../message/body/mod.ts";
import { readable } from "../message/bytes.ts";
import { ENVELOPES } from "../message/envelopes/mod.ts";
import type { Content } from "../message/message.ts";
import { toReply } from "../message/outgoing.ts";
import type { Result } from "../message/result.ts";
import type { CallContext } from "./context.ts";
import type { FunctionModule } from "./exports.ts";
import { handlerFor, throughMiddleware } from "./handlers.ts";
import { andThen, type MaybePromise } from "./maybe_promise.ts";
import { outputSchema, validate } from "./schemas.ts";
import { discard, isSuccess, needsReading } from "./unread_result.ts";

export const NO_REPLY: Content = { properties: {}, body: new Uint8Array(0) };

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
  { config }: FunctionModule,
  { message }: Task,
  context: CallContext,
  limits: Limits,
): MaybePromise<unknown> {
  const contentType = readable(message.properties.contentType);
  const contentEncoding = readable(message.properties.contentEncoding);
  let value: unknown;
  try {
    value = decodeBody(message.body, { contentType, contentEncoding }, limits);
  } catch (error) {
    // The code alone does not say which body was too large.
    throw error instanceof Refusal ? Object.assign(error, { source: "input" }) : error;
  }
  if (limits.body === "form") {
    const form = import("../message/body/form.ts");
    return form.then(({ decodeForm }) => decodeForm(value as Uint8Array, contentType));
  }
  if (config?.envelope) {
    context.envelope = ENVELOPES[config.envelope].open(value, message);
    value = context.envelope.input;
  }
  return value;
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
  const [{ config }, { message, wantsJson }, { maxBody }] = [module, task, limits];
  if (needsReading(isReply(result) ? result.value : result, context.isRequest())) {
    const call = { config: config ?? {}, message, context, limits };
    const whole = isReply(result) ? result : reply(result);
    return import("./streams/mod.ts").then(({ readResult }) => readResult(call, whole));
  }
  const json = wantsJson || isJsonType(readable(message.properties.contentType));
  if (!needsResult(module, context) && isSuccess(result)) {
    try {
      // It is stored, for a later request with the same key.
      if (config?.idempotency || config?.transaction || config?.workflow) {
        return toReply(result, json, maxBody);
      }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
    discard(result, context);
    return NO_REPLY;
  }
  if (!config?.output && !config?.envelope) return toReply(result, json, maxBody);

  const { value, options } = isReply(result) ? result : reply(result);
  return andThen(validate(outputSchema(config, options), value, "result"), (checked) => {
    const plain = reply(checked, options);
    return toReply(context.envelope?.wrapReply(plain) ?? plain, json, maxBody);
  });
}
