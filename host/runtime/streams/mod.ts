// Results that have to be read: an async iterable, or a `Response`. A worker loads this folder only
// once its function has returned one.

import { type Reply, reply } from "../../api/reply.ts";
import type { Content } from "../../message/message.ts";
import { outputSchema, validate } from "../schemas.ts";
import { isResponse } from "../unread_result.ts";
import { type Call, canStream, valuesOf } from "./call.ts";
import { collect } from "./collect.ts";
import { pump } from "./pump.ts";
import { replyFromResponse } from "./response.ts";

/** Resolves with the whole reply, or with an empty one after the values have been streamed. */
export async function readResult(call: Call, { value, options }: Reply): Promise<Content> {
  if (isResponse(value)) return await replyFromResponse(call, value, options);
  const schema = outputSchema(call.config, options);
  const values = (async function* () {
    for await (const one of valuesOf(value as AsyncIterable<unknown>, call.context.signal)) {
      yield await validate(schema, one, "result");
    }
  })();
  const streamed = canStream(call) && await pump(call, "values", reply(values, options));
  return streamed || await collect(call, values, options);
}
