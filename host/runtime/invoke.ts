// One call: decode, validate, run, validate, encode.

import { decodeBody, isJsonType } from "../contract/body/mod.ts";
import { readable } from "../contract/bytes.ts";
import type { Config } from "../contract/config.ts";
import type { Context } from "../contract/context.ts";
import { Refusal } from "../contract/errors.ts";
import type { Limits, Task } from "../contract/frames.ts";
import { type Content, isRequest } from "../contract/message.ts";
import { openEnvelope, sealEnvelope } from "../contract/nestjs.ts";
import { toReply } from "../contract/outgoing.ts";
import { isReply, reply } from "../contract/reply.ts";
import { CallContext } from "./context.ts";
import { andThen, type Eventually } from "./eventually.ts";
import { validate } from "./schemas.ts";

export interface FunctionModule {
  default(input: unknown, context: Context): unknown;
  /** The host has checked it by the time that a call comes. */
  config?: Config;
}

export function invoke(
  module: FunctionModule,
  task: Task,
  context: CallContext,
  limits: Limits,
): Eventually<Content> {
  const result = andThen(
    inputOf(module, task, context, limits),
    (input) => module.default(input, context),
  );
  return andThen(result, (result) => replyOf(module, task, context, limits, result));
}

export function inputOf(
  { config }: FunctionModule,
  { message }: Task,
  context: CallContext,
  limits: Limits,
): Eventually<unknown> {
  const contentType = readable(message.properties.contentType);
  const contentEncoding = readable(message.properties.contentEncoding);
  let value: unknown;
  try {
    value = decodeBody(message.body, { contentType, contentEncoding }, limits);
  } catch (error) {
    // The code alone does not say which body was too large.
    throw error instanceof Refusal ? Object.assign(error, { source: "input" }) : error;
  }
  if (config?.envelope) value = CallContext.keepEnvelope(context, openEnvelope(value)).data;
  return validate(config?.input, value, "input");
}

export function replyOf(
  { config }: FunctionModule,
  { message, wantsJson }: Task,
  context: CallContext,
  { maxBody }: Limits,
  result: unknown,
): Eventually<Content> {
  const json = wantsJson || isJsonType(readable(message.properties.contentType));
  if (!config?.output && !config?.envelope) {
    try {
      return toReply(result, json, maxBody);
    } catch (error) {
      // As when an arrow function ends in `fetch`, and so returns its Response.
      if (error instanceof Refusal && !isRequest(message)) {
        error.message += " For an event, return nothing.";
      }
      throw error;
    }
  }

  const { value, options } = isReply(result) ? result : reply(result);
  return andThen(validate(config.output, value, "result"), (response) => {
    const envelope = CallContext.envelopeOf(context);
    return toReply(
      reply(envelope ? sealEnvelope(envelope.id, { response }) : response, options),
      json,
      maxBody,
    );
  });
}
