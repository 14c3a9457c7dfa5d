// A worker runs a user's code, so nothing that it sends is taken on trust. Each of these throws at
// what the runtime would never have written.

import { z } from "zod";
import { MAX_ISSUES } from "../api/errors.ts";
import { MAX_DELAY, requireDuration } from "../api/units.ts";
import { fromPortable } from "../config/portable.ts";
import type { Exports } from "../ipc/load.ts";
import {
  CODECS,
  FAILURE,
  type HostMethod,
  type NestedCall,
  type ParamsOf,
  type ResultOf,
  type TaskMethod,
} from "../ipc/methods.ts";
import type { Task } from "../ipc/task.ts";
import type { Reader } from "../message/bytes.ts";
import type { Content, Publication } from "../message/message.ts";
import type { Failure } from "../message/outcome.ts";
import { checkProperties, checkTarget } from "../message/outgoing.ts";
import type { Result } from "../message/result.ts";
import type { Entry } from "../message/workflow/entry.ts";
import { MAX_NAME, MAX_VALUE } from "../message/workflow/limits.ts";

export type Returned<Name extends TaskMethod> = { kind: "returned" } & ResultOf<Name>;

/** Rewrites the text of an error for the user: see denial.ts. */
export type Explain = (text: string) => string;

const failureSchema = z.object({
  code: z.string().min(1).max(128).transform((code) => code.toWellFormed()),
  message: z.string().max(8 * 1024),
  permanent: z.boolean(),
  public: z.boolean(),
  stack: z.string().max(16 * 1024).optional(),
  after: z.number().min(0).max(MAX_DELAY).optional(),
  outage: z.enum(["down", "cut"]).optional(),
  source: z.enum(["input", "function"]).optional(),
  status: z.int().min(400).max(599).optional(),
  issues: z.array(z.object({
    path: z.array(z.union([z.string().max(256), z.number()])).max(32),
    message: z.string().max(256),
  })).max(MAX_ISSUES).optional(),
});

const jsonSchema = z.record(z.string(), z.unknown()).optional();
const exportsSchema = z.object({
  config: z.unknown().optional().transform(fromPortable),
  schemas: z.object({ input: jsonSchema, output: jsonSchema }),
  hooks: z.object({ onFailure: z.boolean(), onStop: z.boolean() }),
});

const keysSchema = z.object({ order: z.string().optional(), idempotency: z.string().optional() });

const runSchema = z.object({ id: z.string().min(1).max(MAX_NAME), state: z.string() }).optional();

const operation = z.string().max(2 * MAX_NAME).regex(/^\w+ \d+ ./s);
const time = z.number().min(0).optional();
const stepEnd = { operation, undo: z.boolean().optional(), since: time };
const recordSchema = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("began"),
    operation,
    until: time,
    token: z.hex().length(32).optional(),
  }),
  z.object({ kind: z.literal("started"), operation }),
  z.object({
    kind: z.literal("retry"),
    operation,
    failure: failureSchema,
    attempt: z.int(),
    until: z.number(),
    since: time,
  }),
  z.object({ kind: z.literal("done"), ...stepEnd, from: z.string().max(100).optional() }),
  z.object({ kind: z.literal("failed"), ...stepEnd, failure: failureSchema }),
  z.object({ kind: z.literal("timed_out"), operation }),
  z.object({
    kind: z.literal("closing"),
    state: z.enum(["failed", "cancelled"]),
    failure: failureSchema,
    redo: z.array(operation),
  }),
  z.object({
    kind: z.literal("end"),
    state: z.enum(["done", "failed", "cancelled"]),
    failure: failureSchema.optional(),
  }),
]);
const entrySchema = z.object({ key: z.uuid(), at: z.number() });
const syncSchema = z.object({
  seen: z.int().min(0),
  suspension: z.object({
    wakeAt: time,
    invokes: z.array(operation),
    waiting: z.array(operation).max(100),
  }).optional(),
});

export function readExports(payload: Reader): Exports {
  const { config, schemas, hooks } = exportsSchema.parse(CODECS.load.result.read(payload));
  return { config, schemas, hooks };
}

export function readFailure(payload: Reader, explain: Explain): Failure {
  return validFailure(FAILURE.read(payload), explain);
}

/** The result of a task, read as the method that the host asked for. */
export function readReturned(
  payload: Reader,
  { method, items }: Task & { method: TaskMethod },
  maxBody: number,
  explain: Explain,
): Returned<TaskMethod> {
  switch (method) {
    case "invoke":
    case "fail":
    case "pass_on":
      return validResult(CODECS[method].result.read(payload), maxBody);
    case "transact": {
      const result = CODECS.transact.result.read(payload);
      return Object.assign(validResult(result, maxBody), { queued: result.queued });
    }
    case "follow_up": {
      const { reports, publications } = CODECS.follow_up.result.read(payload);
      return {
        kind: "returned",
        reports: validPublications(reports, maxBody),
        publications: validPublications(publications, maxBody),
      };
    }
    case "recover": {
      const { committed } = CODECS.recover.result.read(payload);
      return { kind: "returned", committed: committed && validResult(committed, maxBody) };
    }
    case "admit": {
      const admission = CODECS.admit.result.read(payload);
      return { ...validResult(admission, maxBody), run: runSchema.parse(admission.run) };
    }
    case "pin":
    case "pass":
      return { kind: "returned" };
    case "keys":
      return { kind: "returned", keys: keysSchema.parse(CODECS.keys.result.read(payload).keys) };
    case "batch": {
      const { outcomes } = CODECS.batch.result.read(payload);
      if (outcomes.length !== items?.length) throw new RangeError("it miscounted a batch");
      return {
        kind: "returned",
        outcomes: outcomes.map((outcome) =>
          outcome.kind === "returned"
            ? validResult(outcome, maxBody)
            : { kind: "failed", failure: validFailure(outcome.failure, explain) }
        ),
      };
    }
  }
}

const HOST_PARAMS: {
  [Name in HostMethod]: (params: ParamsOf<Name>, maxBody: number) => ParamsOf<Name>;
} = {
  call: validCall,
  send: validPublication,
  stream: validCall,
  read_stream: (id) => z.int().parse(id),
  close_stream: (id) => z.int().parse(id),
  open_stream: validReply,
  write_stream: validReply,
  watch_stream: () => null,
  sync: (sync, maxBody) => ({
    ...syncSchema.parse(sync),
    entries: sync.entries.map((entry) => validEntry(entry, maxBody)),
  }),
};

export function readHostParams<Name extends HostMethod>(
  method: Name,
  payload: Reader,
  maxBody: number,
): ParamsOf<Name> {
  return HOST_PARAMS[method](CODECS[method].params.read(payload), maxBody);
}

function validFailure(sent: Failure, explain: Explain): Failure {
  const failure = failureSchema.parse(sent);
  return {
    ...failure,
    message: explain(failure.message),
    stack: failure.stack && explain(failure.stack),
  };
}

function validResult({ reply, publications }: Result, maxBody: number): Returned<"invoke"> {
  return {
    kind: "returned",
    reply: validReply(reply, maxBody),
    publications: validPublications(publications, maxBody),
  };
}

function validReply(reply: Content, maxBody: number): Content {
  checkContent(reply, maxBody);
  const { properties: { contentType, contentEncoding, headers }, body } = reply;
  return { properties: { contentType, contentEncoding, headers }, body };
}

function validCall(call: NestedCall, maxBody: number): NestedCall {
  validPublication(call.request, maxBody);
  return call;
}

function validEntry(entry: Entry, maxBody: number): Entry {
  // A step's result has a limit of its own, which may be above maxBody.
  const content = validReply(entry.content, Math.max(maxBody, MAX_VALUE));
  const publications = validPublications(entry.publications, maxBody);
  return { ...recordSchema.parse(entry), ...entrySchema.parse(entry), content, publications };
}

function validPublications(publications: Publication[], maxBody: number): Publication[] {
  for (const publication of publications) validPublication(publication, maxBody);
  return publications;
}

function validPublication(publication: Publication, maxBody: number): Publication {
  checkContent(publication, maxBody);
  checkTarget(publication.target);
  publication.delay = requireDuration("delay", publication.delay);
  return publication;
}

function checkContent({ properties, body }: Content, maxBody: number): void {
  if (body.length > maxBody) throw new RangeError("a body is larger than maxBody");
  checkProperties(properties);
}
