// A worker runs a user's code, so nothing that it sends is taken on trust. Each of these throws at
// what the runtime would never have written.

import { z } from "zod";
import { MAX_ISSUES } from "../api/errors.ts";
import { MAX_DELAY, requireDuration } from "../api/units.ts";
import { fromPortable } from "../config/portable.ts";
import { type JsonSchemas, type Limits, readJson } from "../ipc/protocol.ts";
import { Reader } from "../message/bytes.ts";
import type { Content, Publication } from "../message/message.ts";
import type { Failure, Outcome } from "../message/outcome.ts";
import { checkProperties, checkTarget } from "../message/outgoing.ts";
import { readContent, readPublication } from "../message/result.ts";

const failureSchema = z.object({
  code: z.string().min(1).max(128).transform((code) => code.toWellFormed()),
  message: z.string().max(8 * 1024),
  permanent: z.boolean(),
  public: z.boolean(),
  stack: z.string().max(16 * 1024).optional(),
  after: z.number().min(0).max(MAX_DELAY).optional(),
  source: z.enum(["input", "function"]).optional(),
  issues: z.array(z.object({
    path: z.array(z.union([z.string().max(256), z.number()])).max(32),
    message: z.string().max(256),
  })).max(MAX_ISSUES).optional(),
});

const jsonSchema = z.record(z.string(), z.unknown()).optional();
const loadedSchema = z.object({
  config: z.unknown().optional().transform(fromPortable),
  schemas: z.object({ input: jsonSchema, output: jsonSchema }),
});

export function readLoaded(payload: Reader): { config: unknown; schemas: JsonSchemas } {
  const { config, schemas } = loadedSchema.parse(readJson(payload));
  return { config, schemas };
}

export function readFailure(payload: Reader, explain: (text: string) => string): Failure {
  const failure = failureSchema.parse(readJson(payload));
  return {
    ...failure,
    message: explain(failure.message),
    stack: failure.stack && explain(failure.stack),
  };
}

export function readReturned(payload: Reader, maxBody: number): Outcome {
  const { properties: { contentType, headers }, body } = checked(readContent(payload), maxBody);
  const publications: Publication[] = [];
  while (!payload.done) publications.push(readOutgoing(payload, maxBody));
  return { kind: "returned", reply: { properties: { contentType, headers }, body }, publications };
}

/** The outcome of each of `count` items, from the body of a batch's reply. */
export function readBatch(body: Uint8Array, count: number, { maxBody }: Limits): Outcome[] {
  const reader = new Reader(body);
  return Array.from({ length: count }, () => {
    const returned = reader.u8() === 1;
    const payload = new Reader(reader.long());
    return returned
      ? readReturned(payload, maxBody)
      : { kind: "failed", failure: readFailure(payload, String) };
  });
}

export function readOutgoing(payload: Reader, maxBody: number): Publication {
  const publication = checked(readPublication(payload), maxBody);
  checkTarget(publication.target);
  return { ...publication, delay: requireDuration("delay", publication.delay) };
}

function checked<Sent extends Content>(content: Sent, maxBody: number): Sent {
  if (content.body.length > maxBody) throw new RangeError("a body is larger than maxBody");
  checkProperties(content.properties);
  return content;
}
