// The bodies of NestJS's RabbitMQ transport: `{ pattern, data, id }` in, and
// `{ id, response or err, isDisposed }` out.

import { Refusal } from "../../api/errors.ts";
import { isRecord } from "../table.ts";

export interface Envelope {
  pattern: unknown;
  data: unknown;
  /** An event has none. */
  id?: unknown;
}

export function openEnvelope(value: unknown): Envelope {
  if (isRecord(value) && "pattern" in value) return value as unknown as Envelope;
  throw new Refusal(
    "bad_input",
    'With envelope: "nestjs", the body must be JSON like { "pattern", "data", "id" }',
  );
}

/** `isDisposed` tells the caller that no more replies follow. */
export function sealEnvelope(
  id: unknown,
  content: { response: unknown } | { err: unknown },
): object {
  return { id, ...content, isDisposed: true };
}
