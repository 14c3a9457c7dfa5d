import { decodeBody, isJsonType } from "../contract/body/mod.ts";
import { readable } from "../contract/bytes.ts";
import type { Context } from "../contract/context.ts";
import type { Limits, Task } from "../contract/frames.ts";
import type { Content } from "../contract/message.ts";
import { toReply } from "../contract/outgoing.ts";

export interface FunctionModule {
  default(input: unknown, context: Context): unknown;
  config?: unknown;
}

/** Decodes, runs and encodes. It stays synchronous if the function is. */
export function invoke(
  module: FunctionModule,
  { message, wantsJson }: Task,
  context: Context,
  limits: Limits,
): Content | Promise<Content> {
  const contentType = readable(message.properties.contentType);
  const contentEncoding = readable(message.properties.contentEncoding);
  const input = decodeBody(message.body, { contentType, contentEncoding }, limits);
  const json = wantsJson || isJsonType(contentType);

  const result = module.default(input, context);
  if (!isThenable(result)) return toReply(result, json, limits.maxBody);
  return Promise.resolve(result).then((value) => toReply(value, json, limits.maxBody));
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}
