// NestJS's RabbitMQ transport. A message is `{ pattern, data, id }`, where an event has no id. A reply
// is `{ id, response or err, isDisposed }`, where `isDisposed` says that no more replies follow.

import { Refusal } from "../../api/errors.ts";
import { reply } from "../../api/reply.ts";
import { readable } from "../bytes.ts";
import type { Content } from "../message.ts";
import { isRecord } from "../table.ts";
import type { Envelope } from "./envelope.ts";

const FIELDS = { input: "data", result: "response", error: "err" } as const;

/** The host parses no larger body, since that would hold up every function. */
const MAX_PARSED = 64 * 1024;

export const nestjs: Envelope = {
  open(body) {
    if (!isRecord(body) || !("pattern" in body)) {
      throw new Refusal(
        "bad_input",
        'With envelope: "nestjs", the body must be JSON like { "pattern", "data", "id" }',
      );
    }
    const { pattern, data, id } = body;
    return {
      input: data,
      pattern,
      wrapReply: ({ value, options }) => reply({ id, response: value, isDisposed: true }, options),
    };
  },
  wrapError: (err, request) => ({ id: idOf(request), err, isDisposed: true }),
  example: (pattern, data) => ({ pattern, data: data ?? {}, id: "1" }),
  pointer: (part) => `/properties/${FIELDS[part]}`,
  schema(part, value) {
    const [name, schema] = part === "input" ? ["pattern", {}] : ["isDisposed", { const: true }];
    const properties = { id: { type: "string" }, [FIELDS[part]]: value, [name]: schema };
    return { type: "object", required: [name], properties };
  },
};

/** NestJS's own client sends the id as the `correlationId` too. */
function idOf({ body, properties }: Content): string | undefined {
  try {
    const id = body.length <= MAX_PARSED && JSON.parse(readable(body)).id;
    if (typeof id === "string") return id;
  } catch {
    // The error may be that the body is not JSON.
  }
  return readable(properties.correlationId);
}
