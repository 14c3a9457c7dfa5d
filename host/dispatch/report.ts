import { readable } from "../contract/bytes.ts";
import type { Failure } from "../contract/outcome.ts";
import type { Case } from "./case.ts";

/** The fields of a log record about a failed attempt. */
export function fieldsFor({ message, attempt }: Case, failure: Failure): Record<string, unknown> {
  return {
    code: failure.code,
    cause: failure.message,
    stack: failure.stack,
    attempt,
    messageId: readable(message.properties.messageId),
    correlationId: readable(message.properties.correlationId),
  };
}
